"""PDFs from real producers, and how much of PDFium's text a reader finds in them. The texts are model-written."""

import difflib
import random
import re
import shutil
import subprocess
import unicodedata

import pypdfium2
from reportlab.lib.pagesizes import A4
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

TEXT = """the office staff first efficient workflow affirms that each employee may claim travel costs within thirty days
of a journey while difficult cases flow to finance for final review and holiday requests need written approval from
their manager before booking flights hotels or trains naïve café don't well-known 2027 140 euros"""
WORDS = TEXT.split()
SCRIPTS = {
    "zh": "员工每年享有二十五天带薪假期，差旅费用须在三十天内申请报销。",
    "ja": "従業員は毎年二十五日の有給休暇を取得できます。出張の費用は三十日以内に申請してください。",
    "ar": "يحصل الموظف على خمسة وعشرين يوما من الإجازة في كل سنة",
    "he": "כל עובד מקבל עשרים וחמישה ימי חופשה בשנה",
    "ru": "Каждый сотрудник получает двадцать пять дней отпуска в год.",
}


def prose(seed, paragraphs, words=70):
    choose = random.Random(seed).choices
    return [" ".join(choose(WORDS, k=words)).capitalize() + "." for _ in range(paragraphs)]


def rows(count):
    return [["Item", "City", "Price"]] + [
        [f"{WORDS[n % 40]} {n}", WORDS[n * 7 % 40], f"{n * 3}.50"] for n in range(count)
    ]


def run(folder, *command):
    home = {"HOME": str(folder / ".home"), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    subprocess.run(
        [shutil.which(command[0]), *map(str, command[1:])], cwd=folder, env=home, check=True, capture_output=True
    )


def convert(folder, kind, *files):
    run(folder, "soffice", "--headless", "--convert-to", kind, "--outdir", folder, *files)


def chromium(page, pdf):
    quiet = ["--no-sandbox", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    run(pdf.parent, "chromium", "--headless", *quiet, "--no-pdf-header-footer", f"--print-to-pdf={pdf}", page)


def pages():
    table = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows(70))
    text = "".join(f"<p>{paragraph}</p>" for paragraph in prose(1, 16))
    style = "font-family: 'Noto Serif'; text-align: justify"
    bodies = {
        "ligatures": f'<div style="{style}">{text}</div>',
        "columns": f'<h1>Travel</h1><div style="columns: 2; {style}">{text}</div>',
        "table": f"<style>@page {{size: landscape}}</style><table border=1>{table}</table>",
    }
    for language, sentence in SCRIPTS.items():
        direction = "rtl" if language in ["ar", "he"] else "ltr"
        bodies[language] = f'<p lang="{language}" dir="{direction}">{sentence}</p>' * 3
    # LibreOffice leaves out a web page's first paragraph.
    return {name: f'<!doctype html><meta charset="utf-8"><body><p>&nbsp;</p>{body}' for name, body in bodies.items()}


def with_pdftex(folder):
    text = "\n\n".join(prose(2, 24))
    table = "\\\\\n".join(" & ".join(row) for row in rows(25))
    body = f"\\section{{Travel}} {text}\\footnote{{A final note.}}\n\n\\begin{{tabular}}{{llr}}{table}\\end{{tabular}}"
    for name, options in [("ligatures", ""), ("columns", "twocolumn")]:
        source = f"\\documentclass[{options}]{{article}}\\begin{{document}}{body}\\end{{document}}"
        (folder / f"pdftex-{name}.tex").write_text(source)
        run(folder, "pdflatex", "-interaction=batchmode", f"pdftex-{name}.tex")


def draw_lines(canvas, seed, count=40, top=790):
    for line, text in enumerate(prose(seed, count, 12)):
        canvas.drawString(50, top - 18 * line, text)


def with_reportlab(folder):
    turned = Canvas(str(folder / "reportlab-turned.pdf"), (842, 842))
    for angle in [0, 90, 180, 270]:
        for is_page_turned in [True, False]:
            turned.setPageRotation(angle if is_page_turned else 0)
            turned.translate(421, 421)
            turned.rotate(angle)
            turned.translate(-421, -421)
            draw_lines(turned, angle, 10)
            turned.showPage()
    turned.save()

    form = Canvas(str(folder / "reportlab-form.pdf"), A4)
    for line, (label, value) in enumerate([("Tenant:", "Okafor"), ("Rent:", "950 euros"), ("Notes:", "")]):
        form.drawString(50, 750 - 40 * line, label)
        form.acroForm.textfield(name=f"f{line}", value=value, x=120, y=744 - 40 * line, height=20)
    for line, (label, is_checked) in enumerate([("Pets allowed", True), ("Smoking allowed", False)]):
        form.acroForm.checkbox(name=f"c{line}", checked=is_checked, x=50, y=596 - 40 * line, size=14)
        form.drawString(72, 600 - 40 * line, label)
    form.save()

    # These fonts are not embedded, and their codes are those of Adobe's own tables.
    asian = Canvas(str(folder / "reportlab-asian.pdf"), A4)
    for line, (font, language) in enumerate([("STSong-Light", "zh"), ("HeiseiMin-W3", "ja")]):
        pdfmetrics.registerFont(UnicodeCIDFont(font))
        asian.setFont(font, 10)
        asian.drawString(50, 750 - 30 * line, SCRIPTS[language])
    asian.save()


def pdf_of(objects):
    size = len(objects) + 1
    pdf, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % size
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(pdf)
        pdf += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return pdf + table + b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(pdf))


def long_pdf(path, count):
    canvas = Canvas(str(path), A4)
    for page in range(count):
        draw_lines(canvas, page)
        canvas.showPage()
    canvas.save()


def print_all(folder):
    for name, page in pages().items():
        (source := folder / f"libreoffice-{name}.html").write_text(page)
        chromium(source, folder / f"chromium-{name}.pdf")
    convert(folder, "pdf:writer_web_pdf_Export", *folder.glob("*.html"))
    with_pdftex(folder)
    with_reportlab(folder)
    return sorted(folder.glob("*.pdf"))


def words_in(text):
    """A character of a script that has no spaces counts as a word. PDFium marks a word that a line's end broke."""
    plain = unicodedata.normalize("NFKC", re.sub("[\ufffe\x02]", "", text)).lower()
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", plain)


def pdfium_text(path):
    return "\n".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))


def share_in_order(expected, found):
    wanted = words_in(expected)
    blocks = difflib.SequenceMatcher(None, wanted, words_in(found), autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(1, len(wanted))
