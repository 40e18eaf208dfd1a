"""How many gold answers of CUAD survive printing to PDF and converting, and the time. Needs Chromium and pdftotext."""

import argparse
import re
import shutil
import subprocess
import tempfile
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from contextlib import closing
from html import escape
from itertools import accumulate
from pathlib import Path

import pypdfium2
from playwright.sync_api import sync_playwright
from workloads import published

from chunker.config.schema import Input
from chunker.inputs.files import FileNotes, InputFile
from chunker.inputs.formats import pdf
from chunker.inputs.pages import page_at, pages_of

STYLES = {"one": "", "two": "columns: 2; column-gap: 24pt; text-align: justify"}
SYLLABLE_END = re.compile(
    r"(?<=[A-Za-z][a-z][aeiou])(?=[^\W\daeiouA-Z][aeiou][a-z])|(?<=[a-z][aeiou][lmnrs])(?=[cdpt][a-z]{2})"
)
HYPHENS = re.compile("[-\u2010\xad]")
ZERO_WIDTH_SPACE = "\u200b"  # some contracts have it, and it prints as nothing

Answers = set[tuple[int, str]]


def contracts(data: Path, count: int, first: int) -> list[tuple[str, Answers]]:
    """Take contracts at even steps, each with the starts and texts of its answers."""
    answers: dict[str, Answers] = defaultdict(set)
    for row in published(data, "cuad"):
        answers[row["context"]].update(zip(row["answers"]["answer_start"], row["answers"]["text"], strict=True))
    return list(answers.items())[first :: len(answers) // count][:count]


def print_all(texts: list[str], folder: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for layout, style in STYLES.items():
            for number, text in enumerate(texts):
                # Chromium may have no dictionary to hyphenate with.
                marked = SYLLABLE_END.sub("\xad", text) if layout == "two" else text
                body = "".join(f"<p>{escape(line)}</p>" for line in marked.splitlines() if line.strip())
                # Its own hyphen is U+2010, and that of other programs cannot be told from a compound's.
                hyphen = "hyphenate-character: '-'" if number % 2 else ""
                page.set_content(f'<div style="font: 11pt serif; overflow-wrap: anywhere; {style}; {hyphen}">{body}')
                page.pdf(
                    path=folder / layout / f"{number:02}.pdf",
                    margin=dict.fromkeys(["top", "right", "bottom", "left"], "1in"),
                    display_header_footer=True,
                    header_template=f'<p style="font-size: 8pt; margin: auto">Contract {number} | Execution copy',
                    footer_template='<p style="font-size: 8pt; margin: auto">'
                    'Page <span class="pageNumber"></span> of <span class="totalPages"></span>',
                )


def letters(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", text)


def printed_pages(path: Path) -> list[str]:
    """Read each page with pdftotext, in the order of printing and without its margins."""
    area = ["-x", "0", "-y", "68", "-W", "612", "-H", "656"]
    text = subprocess.check_output(["pdftotext", "-raw", *area, path, "-"], text=True)
    return pages_of(text.translate({0xFB00: "ff", 0xFB01: "fi", 0xFB02: "fl", 0xFB03: "ffi", 0xFB04: "ffl"}))


def convert(path: Path) -> str:
    return pdf.document(InputFile(path, path.name, "pdf"), Input(path=str(path)), FileNotes())


def read_bare(path: Path) -> list[str]:
    with closing(pypdfium2.PdfDocument(path)) as document:
        return [page.get_textpage().get_text_range() for page in document]


def pages_with(answer: str, text: str) -> list[int | None]:
    """Find an answer letter for letter. Any white space stands for any other."""
    pattern = r"\s+".join(map(re.escape, answer.replace(ZERO_WIDTH_SPACE, "").split()))
    return [page_at(text, match.start()) for match in re.finditer(pattern, text)]


def score(source: str, answers: Answers, path: Path) -> Counter[str]:
    printed = printed_pages(path)
    if letters("".join(printed)) != letters(source):
        raise SystemExit(f"pdftotext does not find the contract in {path}, so its pages are unknown")
    page_ends = list(accumulate(len(letters(page)) for page in printed))
    text = convert(path)
    counts = Counter(answers=len(answers), pages=len(printed))
    counts["hyphens"] = len(re.findall(r"[-\u2010]\n", "".join(printed)))
    for start, answer in answers:
        found = pages_with(answer, text)
        counts["found"] += bool(found)
        counts["placed"] += 1 + bisect_right(page_ends, len(letters(source[:start]))) in found
        counts["loosely"] += not found and bool(pages_with(HYPHENS.sub("", answer), HYPHENS.sub("", text)))
    return counts


def time_ratio(paths: list[Path]) -> float:
    """Compare CPU times. The two ways take turns, so that a busy machine slows both alike."""
    seconds = dict.fromkeys([convert, read_bare], 0.0)
    for path in paths * 3:
        for read in seconds:
            began = time.process_time()
            read(path)
            seconds[read] += time.process_time() - began
    return seconds[convert] / seconds[read_bare]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cuad.json.gz")
    parser.add_argument("--first", type=int, default=0, help="another number up to 30 takes other contracts")
    parser.add_argument("--keep", type=Path, help="a folder for the PDFs; those of an earlier run are used again")
    options = parser.parse_args()
    chosen = contracts(options.data, 16, options.first)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        folder = options.keep or Path(scratch)
        if not (folder / "two").exists():
            print_all([text for text, _ in chosen], folder)
        print("| columns | pages | line-end hyphens | answers | found | on the right page ", end="")
        print("| more without hyphens | time to pypdfium2's |\n" + "|---" * 8 + "|")
        for layout in STYLES:
            paths = sorted((folder / layout).glob("*.pdf"))
            sums = sum((score(*contract, path) for contract, path in zip(chosen, paths, strict=True)), Counter())
            sizes = " | ".join(f"{sums[name]:,}" for name in ("pages", "hyphens", "answers"))
            shares = " | ".join(f"{sums[name] / sums['answers']:.1%}" for name in ("found", "placed"))
            print(f"| {layout} | {sizes} | {shares} | {sums['loosely']} | {time_ratio(paths):.2f} |", flush=True)


if __name__ == "__main__":
    main()
