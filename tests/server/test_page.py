"""The chat page, in headless Chromium."""

import shutil

from harness import main, skip
from serving import ServerTest, exactly

try:
    from playwright.sync_api import expect, sync_playwright
except ImportError as missing:
    skip(missing)
if not (CHROMIUM := shutil.which("chromium")):
    skip("chromium is not on the PATH")

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


class Page(ServerTest):
    def setUp(self):
        playwright = sync_playwright().start()
        self.addCleanup(playwright.stop)
        self.page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": 360, "height": 640}
        )
        self.sent, self.problems = [], []
        self.page.on("request", lambda request: self.sent.append(request))
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("dialog", lambda dialog: self.problems.append(dialog))

    def send(self, text):
        self.page.get_by_label("Message").fill(text)
        self.page.keyboard.press("Enter")

    def press(self, label):
        self.page.get_by_role("button", name=label).last.click()

    def history(self):
        expect(self.page.locator(".status").last).to_contain_text("tokens,")
        return [turn["content"] if turn["role"] == "user" else "-" for turn in self.sent[-1].post_data_json["messages"]]

    def test_an_answer_is_shown_as_text_with_its_reasoning_folded(self):
        server = self.serve()
        grammar = exactly(f"<think>{MARKUP}</think>{MARKUP}\n```html\n{MARKUP}\n```\n{'long' * 40}")
        self.page.route(
            "**/completions",
            lambda route: route.continue_(post_data=route.request.post_data_json | {"grammar": grammar}),
        )
        self.page.goto(server.url)
        self.send(MARKUP)
        expect(self.page.locator(".status")).to_contain_text("tokens,")
        expect(self.page.locator(".status")).to_contain_text("tokens/s")
        expect(self.page.locator("pre")).to_have_text(MARKUP)
        expect(self.page.locator(".reasoning")).to_be_hidden()
        self.page.get_by_text("Reasoning").click()
        expect(self.page.locator(".reasoning")).to_have_text(MARKUP, use_inner_text=True)
        self.assertEqual((self.page.locator("main img, main script").count(), self.problems), (0, []))
        self.assertTrue(self.page.evaluate("document.querySelector('main').scrollWidth <= innerWidth"))
        self.assertEqual([request.url for request in self.sent if not request.url.startswith(server.url)], [])

    def test_retry_and_edit_forget_what_followed(self):
        self.page.goto(self.serve("-n", 3, "--temp", 0).url)
        for text, history in (("one", ["one"]), ("two", ["one", "-", "two"])):
            self.send(text)
            self.assertEqual(self.history(), history)
        self.press("Retry")
        self.assertEqual(self.history(), ["one", "-", "two"])
        self.press("Edit")
        self.send("three")
        self.assertEqual(self.history(), ["one", "-", "three"])
        self.press("New chat")
        expect(self.page.locator("article")).to_have_count(0)

    def test_it_asks_for_the_key_and_stops_an_answer(self):
        server = self.serve("--api-key", "secret", "--temp", 0, "-c", 200_000)
        self.page.goto(server.url)
        self.page.get_by_label("API key").fill("secret")
        self.press("Unlock")
        expect(self.page.locator("#model")).to_have_text("tiny.gguf")
        self.send("a")
        expect(self.page.locator(".assistant .text")).not_to_be_empty()
        self.press("Stop")
        expect(self.page.locator(".status")).to_have_text("Stopped")
        server.until(lambda: "the client left" in server.log.read_text())


if __name__ == "__main__":
    main()
