"""How much of PDFium's text is found, in real producers' PDFs and in any that the folder holds, and how fast."""

import subprocess
import sys
from pathlib import Path

import printed
from harness import POINTSMAN, SCRATCH, measured, print_header, print_row, write_config


def showing(pdf: Path) -> list[str]:
    routes = [{"name": "docs", "knowledge": {"source": "all"}}]
    config = write_config({"knowledge": {"all": {"paths": str(pdf.resolve())}}, "routes": routes})
    return ["documents", "all", pdf.name, "-c", str(config)]


def main(folder: Path) -> None:
    print_header("File", "PDFium's words", "Found in order (%)", "Warning")
    for pdf in [*printed.print_all(SCRATCH), *sorted(folder.rglob("*.pdf"))]:
        done = subprocess.run([POINTSMAN, *showing(pdf)], capture_output=True, text=True)
        expected = printed.pdfium_text(pdf)
        share = printed.share_in_order(expected, done.stdout)
        print_row(pdf.name, len(printed.words_in(expected)), f"{100 * share:.1f}", done.stderr.strip())
    print()
    print_header("Pages", "Time (s)", "Peak memory (MB)")
    for pages in [500, 5000]:
        printed.long_pdf(pdf := SCRATCH / "long.pdf", pages)
        text, seconds, memory = measured(*showing(pdf))
        assert f"Page {pages}\n" in text
        print_row(pages, f"{seconds:.1f}", f"{memory:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
