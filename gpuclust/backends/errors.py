"""Why a GPU cannot take a job. Only these let `device="auto"` turn to the CPU; a kernel's bug never does."""


class DeviceUnavailableError(RuntimeError):
    """The GPU cannot be used. The message names the cause and the cure."""
