"""Word, Excel and PowerPoint files with the features that a naive reader gets wrong. The texts are model-written."""

import datetime

import docx
import openpyxl
import pptx
from docx.oxml import parse_xml
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def word(path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Valid from March & April"
    document.add_heading("Terms", 1)
    notice = document.add_paragraph("Notice is ")
    notice.add_run("30").font.strike = True
    notice.add_run("60 days")
    notice.add_run(" unseen").font.hidden = True
    change = 'w:id="1" w:author="a"'
    notice._p.append(parse_xml(f"<w:del {W} {change}><w:r><w:delText> by post</w:delText></w:r></w:del>"))
    notice._p.append(parse_xml(f'<w:ins {W} {change}><w:r><w:t xml:space="preserve"> by mail.</w:t></w:r></w:ins>'))
    levels = [(7, "decimal", "%1."), (1, "lowerLetter", "(%2)")]
    levels = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="{start}"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for at, (start, kind, text) in enumerate(levels)
    )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="90">{levels}</w:abstractNum>'))
    numbering.append(parse_xml(f'<w:num {W} w:numId="90"><w:abstractNumId w:val="90"/></w:num>'))
    for level, text in [(0, "Pay the rent"), (1, "in euros"), (1, "on time"), (None, "Also"), (0, "Keep it clean")]:
        item = document.add_paragraph(text)
        if level is not None:
            numbered = f'<w:numPr {W}><w:ilvl w:val="{level}"/><w:numId w:val="90"/></w:numPr>'
            item._p.get_or_add_pPr().append(parse_xml(numbered))
    area = document.add_paragraph("The flat has 10")
    area.add_run("2").font.superscript = True
    area.add_run(" windows, a_b and 2*3.")
    span = "<w:t>10</w:t><w:noBreakHyphen/><w:t>20</w:t>"
    document.add_paragraph("Open ")._p.append(parse_xml(f"<w:r {W}>{span}</w:r>"))
    document.add_heading("Prices", 2)
    table = document.add_table(3, 3)
    cells = [["City", "Item", "Price"], ["Oslo", "Tea", "3"], ["", "Cake", "5"]]
    for row, texts in zip(table.rows, cells, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    document.save(path)


def excel(path, count=3):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Prices"
    sheet.append(["Price list 2027"])
    sheet.merge_cells("A1:G1")
    sheet.append([])
    sheet.append(["Item", "Price", "Discount", "Since", "Code", "Twice", "Cost"])
    formats = ["@", '#,##0.00 "€"', "0%", "yyyy-mm-dd", "00000", "0.0", "0"]
    for number in range(count):
        sheet.append([f"Tea {number}", 1234.5 + number, 0.15, datetime.date(2027, 3, 1), 42, f"=B{4 + number}*2", 777])
        for cell, form in zip(sheet[4 + number], formats, strict=True):
            cell.number_format = form
    sheet.column_dimensions["G"].hidden = True
    other = book.create_sheet("Staff")
    for row in [["Team", "Name"], ["Sales", "Ada"], [None, "Bo"]]:
        other.append(row)
    other.merge_cells("A2:A3")
    secret = book.create_sheet("Salaries")
    secret.append(["unseen"])
    secret.sheet_state = "hidden"
    book.save(path)


def slides(path):
    deck = pptx.Presentation()
    first = deck.slides.add_slide(deck.slide_layouts[1])
    first.shapes.title.text = "Plans"
    first.placeholders[1].text = "Open in Oslo\nHire a baker"
    first.notes_slide.notes_text_frame.text = "Mention the lease"
    second = deck.slides.add_slide(deck.slide_layouts[5])
    second.shapes.title.text = "Figures"
    table = second.shapes.add_table(2, 2, 0, 2_000_000, 4_000_000, 800_000).table
    for at, text in enumerate(["Year", "Profit", "2027", "12"]):
        table.cell(at // 2, at % 2).text = text
    group = second.shapes.add_group_shape()
    group.shapes.add_textbox(0, 3_000_000, 4_000_000, 400_000).text = "Inside a group"
    data = CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Visits", [31, 47])
    second.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 4_000_000, 4_000_000, 2_000_000, data)
    hidden = deck.slides.add_slide(deck.slide_layouts[5])
    hidden.shapes.title.text = "unseen"
    hidden.element.set("show", "0")
    # The slides' files keep their numbers when the slides are moved.
    order = deck.slides.element
    order.insert(0, order[1])
    deck.save(path)
