"""What `pointsman documents` shows of PDFs and office files that real programs wrote."""

import json
import subprocess
import zipfile

import office
import printed
import pytest
from conftest import POINTSMAN
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas


def documents(folder, *arguments):
    config = folder / ".routes.yaml"
    config.write_text("knowledge: {all: {paths: .}}\nroutes: [{name: a, knowledge: {source: all}}]")
    return subprocess.run([POINTSMAN, "documents", "all", *arguments, "-c", config], capture_output=True, text=True)


def shown(path):
    done = documents(path.parent, path.name)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reason(path):
    return next(it["reason"] for it in json.loads(documents(path.parent, "--json").stdout) if it["source"] == path.name)


@pytest.fixture(scope="module")
def pdfs(tmp_path_factory):
    return {path.stem: path for path in printed.print_all(tmp_path_factory.mktemp("printed"))}


def test_the_words_that_pdfium_finds_are_found_in_order(pdfs):
    # PDFium itself gives Arabic words or ligatures from the left. The next test has the truth for them.
    compared = {name: path for name, path in pdfs.items() if not name.endswith("-ar")}
    shares = {name: printed.share_in_order(printed.pdfium_text(path), shown(path)) for name, path in compared.items()}
    assert len(shares) == 19 and min(shares.values()) >= 0.95, shares


@pytest.mark.parametrize("producer", ["chromium", "libreoffice"])
@pytest.mark.parametrize("language", printed.SCRIPTS)
def test_each_script_is_read_as_it_was_written(pdfs, producer, language):
    found = " ".join(printed.words_in(shown(pdfs[f"{producer}-{language}"])))
    assert found.count(" ".join(printed.words_in(printed.SCRIPTS[language]))) == 3, found


def test_a_forms_values_stand_beside_their_labels(pdfs):
    text = " ".join(shown(pdfs["reportlab-form"]).split())
    assert "Tenant: Okafor Rent: 950 euros Notes: [x] Pets allowed [ ] Smoking allowed" in text


def pdf_of_glyphs(path, letters, content, widths):
    """One page in a font of glyph numbers, as Google Docs writes it. `letters` says what glyphs 1, 2 and so on mean."""
    pairs = "".join(f"<{glyph:04X}> <{ord(letter):04X}>\n" for glyph, letter in enumerate(letters, 1))
    codes = "1 begincodespacerange <0000> <FFFF> endcodespacerange"
    table = f"begincmap {codes} {len(letters)} beginbfchar {pairs}endbfchar endcmap"
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 6 0 R/Resources<</Font<</F 4 0 R>>>>>>",
        "<</Type/Font/Subtype/Type0/BaseFont/Own/Encoding/Identity-H/DescendantFonts[5 0 R]/ToUnicode 7 0 R>>",
        f"<</Type/Font/Subtype/CIDFontType2/BaseFont/Own{system}/DW 0/W[{widths}]>>",
        *(f"<</Length {len(it)}>>stream\n{it}\nendstream" for it in [f"BT /F 10 Tf 50 700 Td {content} ET", table]),
    ]
    path.write_bytes(printed.pdf_of([it.encode() for it in objects]))
    return path


def glyphs(text, letters):
    return [f"<{letters.find(letter) + 1 or 999:04X}>" for letter in text]


@pytest.mark.parametrize("widths", ["1 20 500", "1 [500 500] 3 20 500"])
def test_letters_that_are_placed_one_by_one_make_words(tmp_path, widths):
    text, letters = "holiday pay is due", "holiday psue"
    content = " 5 0 Td ".join(f"{glyph} Tj" for glyph in glyphs(text, letters))
    assert text in shown(pdf_of_glyphs(tmp_path / "a.pdf", letters, content, widths))


def test_a_glyph_with_no_meaning_costs_only_itself_and_a_page_of_them_is_named(tmp_path):
    letters = "holiday psue"
    for name, text in [("one", "holiday pay is due ? " + "pay us " * 9), ("all", "?" * 60)]:
        pdf_of_glyphs(tmp_path / f"{name}.pdf", letters, f"[{''.join(glyphs(text, letters))}] TJ", "1 999 500")
    assert "holiday pay is due pay us" in " ".join(shown(tmp_path / "one.pdf").split())
    assert "page 1 cannot be read" in reason(tmp_path / "all.pdf")


def test_an_arabic_word_that_is_drawn_from_the_left_is_read_from_the_right(tmp_path):
    word = "مرحبا"
    assert word in shown(
        pdf_of_glyphs(tmp_path / "a.pdf", word, f"[{''.join(glyphs(word[::-1], word))}] TJ", "1 9 500")
    )


def test_a_pdf_that_is_locked_or_cut_short_is_named(tmp_path):
    for name, password in [("locked", "secret"), ("restricted", "")]:
        canvas = Canvas(str(tmp_path / f"{name}.pdf"), encrypt=StandardEncryption(password, "owner", canPrint=0))
        canvas.drawString(50, 700, "Otters hold hands.")
        canvas.save()
    assert "password" in reason(tmp_path / "locked.pdf") and "Otters hold hands." in shown(tmp_path / "restricted.pdf")
    printed.long_pdf(cut := tmp_path / "cut.pdf", 20)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    assert "damaged" in reason(cut)


@pytest.fixture(scope="module", params=["as written", "saved by LibreOffice"])
def office_files(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    (saved := folder / "saved").mkdir()
    for write, kind in [(office.word, "docx"), (office.excel, "xlsx"), (office.slides, "pptx")]:
        write(folder / f"a.{kind}")
        if request.param != "as written":
            printed.convert(saved, kind, folder / f"a.{kind}")
    return folder if request.param == "as written" else saved


def assert_in_order(text, *parts):
    rest = " ".join(text.split())
    for part in parts:
        _, found, rest = rest.partition(part)
        assert found, f"{part} is missing or out of order in: {text}"
    assert "unseen" not in text


def test_word_is_read_as_its_reader_sees_it(office_files):
    assert_in_order(
        shown(office_files / "a.docx"),
        "Valid from March & April # Terms Notice is ~~30~~ 60 days by mail.",
        "7. Pay the rent (a) in euros (b) on time Also 8. Keep it clean",
        "10^2 windows, a_b and 2*3. Open 10-20",
        "## Prices City | Item | Price | Oslo | Tea | 3 | Oslo | Cake | 5 |",
    )


def test_excel_is_read_as_its_reader_sees_it(office_files):
    text = shown(path := office_files / "a.xlsx")
    header, row = "Item | Price | Discount | Since | Code | Twice |", "Tea 0 | 1,234.50 € | 15% | 2027-03-01 | 00042 |"
    assert_in_order(text, "Prices Price list 2027", header, row, "Staff Team | Name | Sales | Ada | Sales | Bo |")
    assert "777" not in text and "1 hidden sheet" in reason(path)
    is_calculated = office_files.name == "saved"
    assert ("2469.0" in text) == is_calculated == ("3 formulas" not in reason(path))


def test_powerpoint_is_read_as_its_reader_sees_it(office_files):
    text = shown(path := office_files / "a.pptx")
    figures = ["# Figures", "Year | Profit | 2027 | 12 |", "Inside a group", "North | 31"]
    assert_in_order(text, *figures, "# Plans", "Open in Oslo", "Hire a baker", "Mention the lease")
    assert "1 hidden slide" in reason(path)


def test_an_archive_that_expands_past_the_limit_is_refused(tmp_path):
    office.word(path := tmp_path / "a.docx")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("word/more.xml", "w") as part:
        for _ in range(257):
            part.write(b" " * (1 << 20))
    assert "256 MiB" in reason(path)
    declared = (257 << 20).to_bytes(4, "little")
    path.write_bytes(path.read_bytes().replace(declared, (100).to_bytes(4, "little")))
    assert "damaged" in reason(path)
