"""The primitives (`protocol`), their two implementations (`cpu`, `cuda`), and the choice between them."""
