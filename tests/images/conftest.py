import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from fieldgen.datasets.sources import _http


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_http, "PAUSE", 0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, file = self.server, self.server.root / unquote(self.path[1:])
        if not file.is_file() or server.allowance <= 0:
            return self.send_error(503 if file.is_file() else 404)
        body = file.read_bytes()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        if server.ranges and first >= len(body):
            return self.send_error(416)
        self.send_response(206 if server.ranges else 200)
        if server.ranges:
            self.send_header("Content-Range", f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: server.allowance]
        server.allowance -= len(body)
        server.sent += len(body)
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, private_cache):
    """Serve the test's folder on loopback. It counts bytes, and fails once `allowance` are sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.ranges, server.sent, server.allowance = tmp_path, True, 0, 2**40
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def drawings(tmp_path):
    """Four classes in QuickDraw's tree. Each is a bar at a height of its own; the strokes are an L."""
    folder, random = tmp_path / "quickdraw", np.random.default_rng(0)
    names = ["alarm clock", "cat", "The Mona Lisa", "zebra"]
    for subfolder in ("numpy_bitmap", "simplified"):
        (folder / subfolder).mkdir(parents=True)
    (folder / "categories.txt").write_text("\n".join(names))
    for index, name in enumerate(names):
        bitmaps = random.integers(40, size=(60, 28, 28), dtype=np.uint8)
        bitmaps[:, 7 * index : 7 * index + 3, :20] = 255
        np.save(folder / "numpy_bitmap" / f"{name}.npy", bitmaps.reshape(-1, 784))
        line = json.dumps({"word": name, "drawing": [[[0, 0, 120], [0, 255, 255]]], "key_id": "0" * 500})
        (folder / "simplified" / f"{name}.ndjson").write_text(f"{line}\n" * 60)
    return folder


@pytest.fixture
def food(tmp_path):
    """Three dishes in Food-101's tree: red-topped JPEGs, green by dish and blue by number. One is grey."""
    root, dishes = tmp_path / "food-101", ["apple_pie", "pizza", "ramen"]
    for green, dish in enumerate(dishes):
        (root / "images" / dish).mkdir(parents=True)
        for number in range(8):
            values = np.zeros((48, 32, 3) if number % 2 else (32, 64, 3), np.uint8)
            values[: len(values) // 2, :, 0], values[..., 2] = 250, 30 * number
            values[..., 1] = 20 * green
            picture = Image.fromarray(values).convert("L" if number == 5 else "RGB")
            picture.save(root / "images" / dish / f"{number}.jpg", quality=95)
    (root / "meta").mkdir()
    for split, numbers in {"train": range(2, 8), "test": range(2)}.items():
        listing = {dish: [f"{dish}/{number}" for number in numbers] for dish in dishes}
        (root / "meta" / f"{split}.json").write_text(json.dumps(listing))
    return root
