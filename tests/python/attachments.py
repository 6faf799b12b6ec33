"""Files as clients attach them, each made by a real library, with one line of text in it."""

import base64
import io
import zipfile

import docx
import openpyxl
from fpdf import FPDF


def pdf(text, comment=None):
    document = FPDF()
    document.add_page()
    document.set_font("helvetica")
    document.cell(text=text)
    if comment:
        document.text_annotation(x=20, y=40, text=comment)
    return bytes(document.output())


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def word(text):
    """In runs of five letters, as editing leaves a text."""
    document = docx.Document()
    paragraph = document.add_paragraph()
    for start in range(0, len(text), 5):
        paragraph.add_run(text[start : start + 5]).bold = start % 2 == 0
    return saved(document)


def hidden_sheet(text):
    book = openpyxl.Workbook()
    book.active["A1"] = "Nothing here"
    sheet = book.create_sheet()
    sheet["A1"], sheet.sheet_state = text, "hidden"
    return saved(book)


def zipped(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", text)
    return file.getvalue()


FILES = {
    "pdf": ("application/pdf", pdf),
    "comment in a pdf": ("application/pdf", lambda text: pdf("Nothing here", comment=text)),
    "word": ("application/octet-stream", word),
    "hidden sheet": ("application/octet-stream", hidden_sheet),
    "zip": ("application/zip", zipped),
    "utf-8": ("text/plain", str.encode),
    "windows-1252": ("text/csv", lambda text: f"Größe;Café\r\n{text.replace(' ', chr(160))};é".encode("cp1252")),
    "utf-16": ("text/plain", lambda text: text.encode("utf-16")),
    "utf-16 with no mark": ("text/plain", lambda text: text.encode("utf-16-be")),
    "named as a picture": ("image/png", lambda text: f"{text}\n".encode() * 9),
}
ENCODINGS = [
    lambda data: base64.b64encode(data).decode(),
    lambda data: base64.encodebytes(data).decode(),
    lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
]


def attached(api, media_type, encoded):
    url = f"data:{media_type};base64,{encoded}"
    part = {
        "chat/completions": {"type": "file", "file": {"filename": "a", "file_data": url}},
        "responses": {"type": "input_file", "filename": "a", "file_data": url},
        "messages": {"type": "document", "source": {"type": "base64", "media_type": media_type, "data": encoded}},
    }[api]
    text = {"type": "input_text" if api == "responses" else "text", "text": "Sum this up"}
    turns = [{"role": "user", "content": [part, text]}]
    return {"input": turns} if api == "responses" else {"messages": turns, "max_tokens": 9}
