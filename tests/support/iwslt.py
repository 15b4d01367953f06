"""Files in IWSLT's formats."""

import io
import tarfile
from xml.sax.saxutils import escape


def iwslt_files(sets, source, target):
    """`sets` maps a set's name to its pairs."""
    files, pair = {}, f"{source}-{target}"
    for name, pairs in sets.items():
        for side, language in enumerate((source, target)):
            lines = [escape(texts[side]) for texts in pairs]
            if name == "train":
                head = [
                    '<doc docid="1" genre="lectures">',
                    "<url>u</url>",
                    "<title>A title</title>",
                ]
                rows = [*head, *lines, '<reviewer href="r">R</reviewer>', "</doc>"]
                indent = "" if side else " "
                files[f"{pair}/train.tags.{pair}.{language}"] = "".join(
                    f"{indent}{row}\n" for row in rows
                )
            else:
                segments = [
                    f'<seg id="{n % 2 + 1}">  {line}  </seg>' for n, line in enumerate(lines)
                ]
                rows = ["<mteval>", "<description>Not text</description>", *segments, "</mteval>"]
                files[f"{pair}/IWSLT17.TED.{name}.{pair}.{language}.xml"] = "\n".join(rows)
    return files


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path
