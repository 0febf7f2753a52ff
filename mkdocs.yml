# With no `nav`, every page under docs/ is listed by itself.
site_name: gpu_unsup
theme: readthedocs
validation:
  links:
    anchors: warn
