"""Opens pages from disk, in headless Chromium."""

import shutil

import pytest

import chunker
from tests.readers.replies import plain
from tests.reports.page.actions import ASKED, DOCUMENTS
from tests.support import SHORT_BERT


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Gives a tab with a page, in a new profile or in that of the tab `beside`.

    The page must fetch nothing, and raise or log no error.
    """
    profiles = []
    events = []

    def open_tab(path, beside=None, **options):
        if not beside:
            profiles.append(browser.new_context(offline=True, **options))
            profiles[-1].set_default_timeout(15_000)
        tab = (beside.context if beside else profiles[-1]).new_page()
        tab.questions = []  # that the browser asked before it left the page

        def answer(dialog):
            (tab.questions if dialog.type == "beforeunload" else events).append(dialog.type)
            dialog.accept()

        tab.on("dialog", answer)
        for event in ("pageerror", "console"):
            tab.on(event, lambda each: events.append(each))
        tab.on("request", lambda request: request.is_navigation_request() or events.append(request))
        tab.goto(path.as_uri())
        tab.wait_for_selector("#app")
        return tab

    yield open_tab
    for profile in profiles:
        profile.close()
    assert not events


@pytest.fixture
def opened(visit):
    """Gives a tab with the page that `review` makes of some arguments."""

    def open_review(project, *arguments, **options):
        project.invoke("review", "out", *arguments, "--to", "page.html")
        return visit(project.folder / "page.html", **options)

    return open_review


@pytest.fixture
def office(project):
    """A folder of documents and questions. Its `make_page` writes page.html and a.xlsx, with the replies of ASKED."""

    def reply(passage):
        texts = ASKED.get(passage.question, {})
        found = [text for text in texts if text in passage.text]
        return plain(passage.window_id, "\n".join(found)) | {"score": texts[found[0]] if found else -0.1}

    def make_page(*options):
        project.invoke("run", "chunker.yaml")
        project.write("r.jsonl", list(map(reply, chunker.open(project.output).passages())))
        return project.invoke_json("merge", "out", "r.jsonl", "--to", "page.html", "--to", "a.xlsx", *options)

    for name, text in DOCUMENTS.items():
        project.write(f"docs/{name}.txt", text)
    project.write("questions.txt", "\n".join(ASKED))
    settings = {"path": "questions.txt", "documents": {"path": "docs", "pairing": "all"}, "on_bad_row": "skip"}
    project.configure(name=SHORT_BERT, input=settings, windows={"max_length": 256})
    project.make_page = make_page
    project.page = project.folder / "page.html"
    make_page()
    return project
