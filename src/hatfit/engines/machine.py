"""What this machine can hold."""

from hatfit.machine import usable_memory as usable_memory
