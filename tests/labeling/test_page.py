"""The labelling page in headless Chromium."""

import errno
from unittest import mock

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests import helpers
from tests.labeling.browser import HAS_BROWSER, set_viewport, start_browser
from tests.labeling.sessions import TRUE_LABELS, SessionTestCase, answer_examples, make_examples
from tfssl.labeling import server

MARKUP = "<img src=x><b>bold</b>"


@pytest.mark.skipif(not HAS_BROWSER, reason="needs chromium and chromedriver")
class PageTest(SessionTestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.browser = cls.enterClassContext(start_browser())

    def open_page(self, session, width=1200):
        self.enterContext(session)
        url = self.enterContext(server.serve_in_background(session, self.enterContext(server.open_socket(0))))
        set_viewport(self.browser, width, 800)
        self.browser.get(url)
        self.wait_until_idle()

    def wait_until(self, condition):
        WebDriverWait(self.browser, timeout=30, poll_frequency=0.02).until(lambda _: condition())

    def wait_until_idle(self):
        self.wait_until(lambda: self.browser.execute_script("return document.body.ariaBusy") == "false")

    def press_keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        self.wait_until_idle()

    def click_element(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()
        self.wait_until_idle()

    def list_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.browser.execute_script(script, selector)

    def test_labels_skips_and_undoes_by_keyboard_and_survives_a_reload(self):
        self.open_page(self.open_session())
        first_text = self.list_texts("blockquote")
        self.press_keys("2")
        self.press_keys(Keys.LEFT)
        self.assertEqual(self.list_texts("blockquote"), first_text)
        self.press_keys("1")
        self.press_keys(Keys.RIGHT)
        self.press_keys("fish", Keys.ENTER)
        self.assertEqual(self.read_labels(), ["cat", "", "fish"])
        self.browser.refresh()
        self.wait_until_idle()
        self.assertEqual(self.list_texts(".count"), ["1", "0", "0", "1"])

    def test_confirming_a_grid_leaves_the_random_examples_to_the_user(self):
        session = self.open_session(make_examples(inputs=helpers.make_images(120)[0]))
        answer_examples(session, 10)
        session.refit_head()
        self.open_page(session)
        self.click_element("[data-mode=grid]")
        self.click_element("#confirm")
        self.assertEqual(self.read_labels(), [TRUE_LABELS[int(row["id"])] for row in self.read_rows()])
        self.assertLen(self.read_rows(), 20)
        self.assertEqual(self.list_texts(".tag:not(.saved)"), ["Random sample"] * 2)
        self.click_element(".assign")
        self.assertEqual(self.read_rows()[-1]["split"], "test")
        self.wait_until(lambda: self.browser.execute_script("return document.images[0].naturalWidth") == 12)
        self.assertIn("95% interval", self.list_texts("#accuracy")[0])

    def test_merges_classes_and_offers_the_train_command(self):
        self.open_page(self.open_session())
        self.click_element(".assign")
        self.click_element(".rename")
        self.press_keys("dog", Keys.ENTER)
        self.assertEqual((self.read_labels(), self.list_texts(".name")), (["dog"], ["dog", "bird"]))
        self.click_element("#finish")
        self.assertEqual(self.browser.find_element(By.ID, "train-command").text, "tfssl train")

    def test_searches_77_classes_on_a_phone_and_keeps_markup_as_text(self):
        texts = np.array([f"{MARKUP} {'x' * 300} {index}" for index in range(120)], object)
        names = [f"card_topic_{index}" for index in range(76)] + [MARKUP]
        self.open_page(self.open_session(make_examples(inputs=texts), names), width=360)
        self.assertStartsWith(self.list_texts("blockquote")[0], MARKUP)
        self.assertEqual(self.list_texts("img, b"), [])
        self.assertLessEqual(self.browser.execute_script("return document.documentElement.scrollWidth"), 360)
        self.press_keys("topic 7", Keys.DOWN, Keys.ENTER)
        self.assertEqual(self.read_labels(), ["card_topic_17"])

    def test_a_failed_write_is_displayed_and_keeps_the_example(self):
        self.open_page(self.open_session())
        text = self.list_texts("blockquote")
        with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            self.press_keys("1")
        self.assertIn("No space left", self.list_texts("#message.error")[0])
        self.assertEqual(self.list_texts("blockquote"), text)
