import contextlib
import io
import json
import shlex
import urllib.request
from unittest import mock

import numpy as np

import tfssl
from tests import helpers
from tests.labeling.sessions import SessionTestCase
from tfssl.cli.parser import parse_arguments
from tfssl.labeling import command, label, server


def send_request(url, body=None):
    content = body and json.dumps(body).encode()
    request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


class LabelCommandTest(SessionTestCase):
    def run_session(self, data, answer_count, **arguments):
        """Answers with the two classes in turn over HTTP, and then interrupts the command."""
        stdout = io.StringIO()

        def answer_and_interrupt():
            url = stdout.getvalue().splitlines()[0]
            for step in range(answer_count):
                [example] = send_request(f"{url}examples")["examples"]
                send_request(f"{url}edits", {"changes": [{"index": example["index"], "label": "ab"[step % 2]}]})
            raise KeyboardInterrupt

        with contextlib.redirect_stdout(stdout), mock.patch.object(command, "wait_for_interrupt", answer_and_interrupt):
            return label(data, self.output, "a, b", progress=False, **arguments)

    def write_images(self):
        directory = self.output.with_name("my images")
        helpers.write_image_directory(directory, names=["."])
        return directory

    def test_resumes_and_offers_a_command_that_scores_on_the_random_examples(self):
        directory = self.write_images()
        self.run_session(directory, 6)
        summary = self.run_session(directory, 4)
        self.assertEqual(summary["label_count"], 10)
        arguments = parse_arguments(shlex.split(summary["train_command"]))
        data = tfssl.load_data(arguments.data, arguments.unlabeled)
        self.assertEqual((len(data.labeled.labels), len(data.test.labels)), (8, 2))
        self.assertLen(data.unlabeled, len(list(directory.iterdir())) - 10)

    def test_an_unreadable_image_is_named_and_left_in_place(self):
        corrupt = self.write_images() / "corrupt.png"
        corrupt.write_bytes(b"not an image")
        with self.assertLogs("tfssl", "WARNING") as logs:
            self.run_session(corrupt.parent, 1)
        self.assertIn("corrupt.png", "".join(logs.output))
        self.assertEqual(corrupt.read_bytes(), b"not an image")

    def test_the_output_cannot_be_the_data(self):
        self.output.write_text("id,text,label,split\n0,mine,,train\n")
        with self.assertRaisesUserError("also an input"):
            label(self.output, self.output)

    def test_invalid_arguments_are_rejected_before_the_data_is_read(self):
        busy_port = self.enterContext(server.open_socket(0)).getsockname()[1]
        for arguments, message in (
            ({"port": busy_port}, "Cannot listen"),
            ({"port": 70_000}, "`port`"),
            ({"random_fraction": np.nan}, "`random_fraction`"),
            ({"output": self.output.with_suffix(".xlsx")}, "ends in .csv"),
            ({"text_column": "#1"}, "header row"),
        ):
            with self.assertRaisesUserError(message):
                label(**{"data": "missing", "output": self.output} | arguments)
