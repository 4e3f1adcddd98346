"""Make the site's pages: the README, the manual, every file that they link to, and the API reference."""

import ast
import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:)([^)#\s]+)[^)]*\)")


def on_config(config):
    """Name headings as a repository's host does, so that one anchor serves both."""
    slugify = {"slugify": lambda text, dash: re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", dash)}
    config.mdx_configs.setdefault("toc", {}).update(slugify)


def on_files(files, config):
    """The site has the repository's layout. A link to no file finds no page, and fails a strict build."""
    found = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for page in found:  # The list grows meanwhile.
        for _, target in LINK.findall(page.read_text("utf-8") if page.suffix == ".md" else ""):
            linked = (page.parent / target).resolve()
            if linked.is_file() and linked.is_relative_to(ROOT) and linked not in found:
                found.append(linked)
    pages = [File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, False) for path in found]
    for package in [ROOT / "fieldgen/__init__.py", *sorted(ROOT.glob("fieldgen/*/__init__.py"))]:
        name = ".".join(package.parent.relative_to(ROOT).parts)
        if public := re.search(r"^__all__ = (\[.*?\])", package.read_text("utf-8"), re.MULTILINE | re.DOTALL):
            blocks = [f"# {name}", f"::: {name}\n    options: {{members: false, show_root_heading: false}}"]
            blocks += [f"::: {name}.{member}" for member in ast.literal_eval(public[1])]
            pages.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(blocks)))
    return Files([*pages, *(file for file in files if file.src_dir != config.docs_dir)])


def on_page_markdown(markdown, page, **_):
    """A site has no folders to show, so a link to one becomes plain text."""
    folder = (ROOT / page.file.src_uri).parent
    return LINK.sub(lambda link: link[1] if (folder / link[2]).is_dir() else link[0], markdown)
