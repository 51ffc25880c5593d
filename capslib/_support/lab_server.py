"""JupyterLab, with the kernel's messages sent to the browser at once.

By default TCP holds a widget's image back until the browser has acknowledged the small messages
before it (Nagle's algorithm), which can take 40 ms. This file is run by its path, so that the
server does not import PyTorch.
"""

from typing import Any

from jupyter_server.services.kernels.websocket import KernelWebsocketHandler
from jupyterlab.labapp import main

usual_open = KernelWebsocketHandler.open


async def open_without_delay(socket: Any, kernel_id: str) -> None:
    socket.set_nodelay(True)
    await usual_open(socket, kernel_id)


if __name__ == "__main__":
    KernelWebsocketHandler.open = open_without_delay  # type: ignore[assignment]
    main()
