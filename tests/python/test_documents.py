"""Documents that real programs wrote, ingestion under a kill, and the shipped manual before a real model."""

import json
import zlib

import docx
import fpdf
import lancedb
from browser import MARKUP, fits_wide_and_narrow
from conftest import CHECKOUT, eventually, user
from PIL import Image
from playwright.sync_api import expect
from printed import pdf_of


def config(folder, more=""):
    routes = "[{name: docs, knowledge: {source: all, top_k: 1}}, {name: other, reply: hi}]"
    return f"knowledge: {{all: {{paths: {folder}}}}}\nrouting: {{default: docs}}\nroutes: {routes}\n{more}"


def status(gateway):
    return json.loads(gateway.fetch("/admin/status"))["knowledge"]["all"]


def stored(gateway):
    tables = [path.stem for path in gateway.store.glob("chunks_*") if any(path.glob("_versions/*.manifest"))]
    return [
        text
        for name in tables
        for text in lancedb.connect(gateway.store).open_table(name).to_arrow()["text"].to_pylist()
    ]


def test_pdf_and_docx_keep_their_structure_and_a_scan_is_named(serve, tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    word = docx.Document()
    word.add_heading("Kitchen", 1)
    word.add_heading("Ovens & hobs", 2)
    word.add_paragraph("Preheat the ov").add_run("en to <200> degrees.").bold = True
    word.add_heading("Prices", 2)
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ["Saffron", "12 euros"], strict=True):
        cell.text = text
    word.save(folder / "kitchen.docx")
    pdf, scan = fpdf.FPDF(), fpdf.FPDF()
    pdf.set_font("helvetica")
    for text in ["Bicycles go in the yard.", "The lift carries eight people."]:
        pdf.add_page()
        pdf.cell(text=text)
    pdf.output(folder / "house.pdf")
    scan.add_page()
    scan.rect(10, 10, 50, 50, "F")
    scan.output(folder / "scan.pdf")

    gateway = serve(config(folder))
    expected = {
        "how hot is the oven?": ("kitchen.docx", "Kitchen > Ovens & hobs", "Preheat the oven to <200> degrees."),
        "what does saffron cost?": ("kitchen.docx", "Kitchen > Prices", "Saffron | 12 euros |"),
        "how many fit in the lift?": ("house.pdf", "house > Page 2", "The lift carries eight people."),
    }
    for question, passage in expected.items():
        found = gateway.decide(question)["passages"][0]
        assert (found["source"], found["heading"], found["text"]) == passage
    [skipped] = status(gateway)["skipped"]
    assert skipped["source"] == "scan.pdf" and "OCR" in skipped["reason"]


def test_a_kill_during_ingestion_leaves_no_missing_or_doubled_chunk(serve, tmp_path):
    count, manual = 4200, tmp_path / "manual.md"
    sections = [
        f"# Part {number}\nThe valve of machine {number} is checked with the tool x{number}." for number in range(count)
    ]
    manual.write_text("\n".join(sections))
    first = serve(config(manual, "store: {keep_unused: 2s}"))
    eventually(lambda: stored(first), "some chunks are stored")
    assert first.say("hi", model="route/other") == "hi" and not status(first)["ready"]
    first.process.kill()
    first.process.wait()
    saved = len(stored(first))
    assert 0 < saved < count

    second = serve(first.config, store=first.store)
    eventually(lambda: status(second)["ready"], "the rest is stored", 600)
    assert sorted(stored(second)) == sorted(section.removeprefix("# ") for section in sections)
    assert second.metric("embedded_texts_total") == count - saved
    [table] = second.store.glob("chunks_*")
    assert len(lancedb.connect(second.store).open_table(table.stem).list_indices()) == 2
    assert "machine 4100 " in second.say("Which valve is checked with the tool x4100?")

    manual.write_text("\n".join([*sections[100:], "# Lunch\nSoup is served at noon."]))
    eventually(lambda: "Soup" in second.say("When is lunch?"), "the edit is in")
    eventually(lambda: len(stored(second)) == count - 99, "the unused chunks have expired")


def one_page_pdf(content, form=b""):
    def stream(keys, data):
        return b"<<%s/Length %d>>stream\n%s\nendstream" % (keys, len(data), data)

    resources = b"/Resources<</XObject<</Form 5 0 R>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R%s>>" % resources,
        stream(b"/Filter[/FlateDecode/FlateDecode]", zlib.compress(content)),
        stream(b"/Subtype/Form/BBox[0 0 9 9]" + resources, form),
    ]
    return pdf_of(objects)


def test_a_pdf_without_bounds_is_skipped_and_scanned_pages_are_named(serve, page, tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    (folder / "endless.pdf").write_bytes(one_page_pdf(zlib.compress(b"/Form Do"), b"/Form Do"))
    (folder / "huge.pdf").write_bytes(one_page_pdf(zlib.compress(b"q Q " * 20_000_000)))
    (folder / f"{MARKUP}.xls".replace("/", "")).touch()
    (folder / "small.pdf").write_bytes(one_page_pdf(zlib.compress(b"q Q /Form Do")))
    pdf = fpdf.FPDF()
    pdf.set_font("helvetica")
    for _ in range(2):
        pdf.add_page()
    pdf.cell(text="Bicycles go in the yard.")
    pdf.add_page()
    pdf.image(Image.new("RGB", (8, 8)))
    pdf.output(folder / "house.pdf")

    gateway = serve(config(folder))
    eventually(lambda: "documents are indexed" in gateway.log_file.read_text(), "the folder is read")
    reasons = {skipped["source"]: skipped["reason"] for skipped in status(gateway)["skipped"]}
    assert "1 GiB" in reasons["huge.pdf"] and "no text" in reasons["endless.pdf"] and "no text" in reasons["small.pdf"]
    assert "yard" in gateway.say("where do bicycles go?")
    [partial] = status(gateway)["partial"]
    assert partial["source"] == "house.pdf" and "page 3 may be scanned" in partial["reason"]
    assert "only partly read: page 3 may be scanned" in gateway.log_file.read_text()

    page.goto(f"{gateway.origin}/ui#routes")
    for named in ["house.pdf is only partly read: page 3", "small.pdf is skipped", f"{MARKUP}.xls is skipped"]:
        expect(page.get_by_text(named.replace("/", ""))).to_be_visible()
    fits_wide_and_narrow(page, "losses")


def test_the_shipped_config_answers_from_the_manual_with_a_real_model(serve, ollama):
    gateway = serve(CHECKOUT / "routes.yaml", **ollama)
    eventually(lambda: "documents are indexed" in gateway.log_file.read_text(), "the manual is read")
    question = user("What does Pointsman do on SIGTERM?")
    reply = gateway.client.chat.completions.create(model="auto", messages=question, max_tokens=8, temperature=0)
    assert reply.choices[0].message.content.strip()
    assert any(source["source"] == "operating.md" and "SIGTERM" in source["text"] for source in reply.sources)
