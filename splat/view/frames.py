"""Names frames, and writes them to a folder."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import torch
from torch import Tensor
from tqdm import tqdm

from splat.camera import Camera
from splat.errors import UserError
from splat.io.atomic import atomic_write
from splat.io.names import relative_name
from splat.view.png import encode_png, is_rendered
from splat.view.renderer import Renderer

_MAX_ENCODERS = 16


def photo_files(names: Iterable[str]) -> dict[str, str]:
    """A relative PNG path for each photo. They differ even where the file system ignores case."""
    paths = {name: PurePosixPath(relative_name(name) or "photo") for name in names}
    uses = Counter(str(path.with_suffix("")).casefold() for path in paths.values())
    files, taken = {}, set()
    for name, path in paths.items():
        stem = str(path.with_suffix(""))
        file = f"{stem if uses[stem.casefold()] == 1 else path}.png"
        while file.casefold() in taken:
            file = f"{file.removesuffix('.png')}_.png"
        taken.add(file.casefold())
        files[name] = file
    return files


def frame_file(index: int) -> str:
    return f"{index:05}.png"


def remove_frames_from(folder: Path, index: int) -> None:
    """Removes the tail of an earlier, longer sequence, which would otherwise end up in a video."""
    while is_rendered(path := folder / frame_file(index)):
        path.unlink()
        index += 1


def write_frames(renderer: Renderer, cameras: Mapping[str, Camera], folder: Path) -> None:
    """Draws each camera to the file under `folder` that its key names. Threads encode while we draw on."""
    for path in (folder / file for file in cameras):
        if path.exists() and not is_rendered(path):
            raise UserError(f"{path} is not a render and would be overwritten; choose another output")
    renderer.prepare(list(cameras.values()))
    encoders = min(torch.get_num_threads(), _MAX_ENCODERS)
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(encoders) as pool:
        for file, camera in tqdm(cameras.items(), desc="Rendering", unit="frame"):
            pending.append(pool.submit(_save, renderer.pixels(camera), folder / file))
            if len(pending) > 2 * encoders:  # a GPU draws faster than they encode, and would fill the memory
                pending.popleft().result()
        for save in pending:
            save.result()


def _save(pixels: Tensor, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(encode_png(pixels.numpy()))
