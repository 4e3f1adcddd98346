site_name: fieldgen
site_dir: out/site
use_directory_urls: false  # So that the site opens from a folder.
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
validation:
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            filters: public
            show_root_heading: true
            show_root_full_path: false
            show_source: false
