site_name: corrkit
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks/components.py]
exclude_docs: hooks/
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warnings: false}
            heading_level: 3
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Tasks: [localize.md, sync.md, align.md, gaze.md, enhance.md, attribute.md, sensors.md, causes.md, many-signals.md, studies.md, files.md, archives.md, live.md]
  - Your own: [recipes.md, measures.md, plugins.md]
  - How it works: [concepts.md, significance.md, mathematics.md, architecture.md]
  - Facts: [figures.md, limits.md, formats.md, reference.md, plugin-reference.md]
  - contributing.md
