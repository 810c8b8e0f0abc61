import io

import numpy as np
from PIL import Image

from tests.labeling.sessions import SessionTestCase, make_examples
from tfssl.labeling import server

EDIT = {"changes": [{"index": 0, "label": "cat"}]}


class ServerTest(SessionTestCase):
    def create_client(self, examples=None):
        return server.create_app(self.open_session(examples), "token").test_client()

    def create_image_client(self):
        paths = [self.output.with_name(f"{index}.jpg") for index in range(120)]
        Image.new("RGB", (1536, 768), "red").save(paths[0])
        return self.create_client(make_examples(inputs=np.zeros((120, 4, 4, 3), np.uint8), paths=paths))

    def test_a_label_is_on_disk_when_the_response_arrives(self):
        response = self.create_client().post("/token/edits", json=EDIT, headers={"Origin": "http://localhost"})
        self.assertEqual((response.json["status"]["label_count"], self.read_labels()), (1, ["cat"]))

    def test_every_path_needs_the_token(self):
        client = self.create_client()
        for path in ("/", "/status", "/wrong/status", "/wrong/static/page.js", "/é/"):
            self.assertEqual(client.get(path).status_code, 403)

    def test_rejects_another_host_or_origin(self):
        client = self.create_client()
        for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}):
            self.assertIn(client.post("/token/edits", json=EDIT, headers=headers).status_code, (400, 403))
        self.assertFalse(self.output.exists())

    def test_rejects_invalid_edits(self):
        client = self.create_client()
        for change in ({"index": -1, "label": "cat"}, {"index": 120, "label": "cat"}, {"index": 0, "label": "x"}, {}):
            self.assertEqual(client.post("/token/edits", json={"changes": [change]}).status_code, 409)
        self.assertFalse(self.output.exists())

    def test_serves_images_by_index_with_their_aspect_ratio(self):
        client = self.create_image_client()
        self.assertEqual(Image.open(io.BytesIO(client.get("/token/images/0").data)).size, (768, 384))
        for name in ("120", "-1", "0.jpg"):
            self.assertEqual(client.get(f"/token/images/{name}").status_code, 404)

    def test_an_unreadable_image_gets_a_message(self):
        self.assertRegex(self.create_image_client().get("/token/images/1").json["error"], r"Cannot read .*1\.jpg")

    def test_listens_on_loopback_and_reports_a_port_in_use(self):
        with server.open_socket(0) as listener, self.assertRaisesUserError("Cannot listen on port"):
            host, port = listener.getsockname()
            self.assertEqual(host, "127.0.0.1")
            server.open_socket(port)
