site_name: gpu_unsup
theme:
  name: readthedocs
  navigation_depth: 3
validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - getting_started.md
      - choosing_a_method.md
      - cli.md
      - scripts.md
      - migrating.md
  - Recipes:
      - recipes/segments.md
      - recipes/colours.md
      - recipes/moons.md
      - recipes/anomalies.md
      - recipes/denoising.md
      - recipes/digits.md
      - recipes/topics.md
      - recipes/vector_index.md
      - recipes/duplicates.md
  - Methods:
      - kmeans.md
      - mixture.md
      - dbscan.md
      - hdbscan.md
      - hierarchical.md
      - kmedoids.md
      - pca.md
      - kernel_pca.md
      - tsne.md
      - umap.md
      - neighbors.md
      - distances.md
  - Results:
      - scores.md
      - choosing_k.md
      - plots.md
      - saving.md
  - Reference:
      - api.md
      - devices.md
      - integrations.md
      - platforms.md
      - large_data.md
      - precision.md
      - ratios.md
      - benchmarks.md
  - Internals:
      - architecture.md
      - cpu_index.md
      - cuda.md
      - cuda_index.md
