# Zensical reads this file. The site must fetch nothing from other hosts.
site_name: heider-simmel
site_description: A laboratory for studying when motion looks physical and when it looks social
strict: true
use_directory_urls: false # so that the pages also open as local files
theme:
  font: false # the default fonts come from Google
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, observers]
          options:
            docstring_options: { returns_multiple_items: false } # a result may take several lines
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Getting started: [index.md, glossary.md]
  - Tutorials:
      - tutorials/train-an-agent.md
      - tutorials/test-a-model.md
      - tutorials/run-an-experiment.md
  - Simulation: [environments.md, scenarios.md, rooms.md, policies.md, box2d.md]
  - Agents: [agents.md, training.md, arena.md]
  - Motion data: [clips.md, tables.md, trackers.md, public-data.md]
  - Models of perception: [observers.md, planner.md, interactivity.md, benchmark.md]
  - Experiments: [stimuli.md, studies.md, hosting.md, analysis.md, regressors.md]
  - Results: [reproduce.md, papers.md, methods.md, speed.md]
  - Reference: [scale.md, formats.md, limits.md, output-files.md, architecture.md]
  - API reference:
      - api/environments.md
      - api/scenarios.md
      - api/clips.md
      - api/agents.md
      - api/observers.md
      - api/benchmark.md
      - api/stimuli.md
      - api/shards.md
