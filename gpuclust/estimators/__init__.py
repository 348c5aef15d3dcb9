"""Parameters, fitted attributes and public functions. Input is checked and the device chosen here, once."""
