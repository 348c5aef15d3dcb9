"""What a test's code asked of the GPU."""

from dataclasses import dataclass, field


@dataclass
class Log:
    """On a real GPU only `kernels` and `instances` are kept, and the other fields are None."""

    kernels: list[str] = field(default_factory=list)  # names, in launch order
    instances: list[str] = field(default_factory=list)  # the same with their template arguments
    synchronisations: int | None = 0  # waits for the device, copies to the host included
    bytes_to_device: int | None = 0
    bytes_to_host: int | None = 0
    peak_bytes: int | None = 0  # the most device memory held at once

    def record_launch(self, expression: str) -> None:
        self.kernels.append(expression.partition("<")[0])
        self.instances.append(expression)

    def clear(self) -> None:
        self.kernels.clear()
        self.instances.clear()
        if self.synchronisations is not None:
            self.synchronisations = self.bytes_to_device = self.bytes_to_host = self.peak_bytes = 0
