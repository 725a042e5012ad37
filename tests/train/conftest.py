import pytest

from splat.demo import demo_cameras, demo_scene, write_demo


@pytest.fixture(scope="session")
def small_cameras():
    return {name: camera.resized(53, 40) for name, camera in demo_cameras(count=16).items()}


@pytest.fixture(scope="session")
def small_scene(small_cameras):
    return demo_scene(small_cameras)


@pytest.fixture(scope="session")
def small_folder(small_cameras, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "demo"
    write_demo(folder, small_cameras)
    return folder
