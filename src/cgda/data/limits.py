"""How large an input may be. Each limit is above what real datasets bring, and is checked before the work it bounds."""

MEGABYTE = 1 << 20

IMAGE_PIXELS = 128_000_000
IMAGE_BYTES = 1024 * MEGABYTE
TIFF_PAGES = 32  # among which the image is looked for
TABLE_BYTES = 1024 * MEGABYTE  # one JSON or CSV file for a whole dataset; COCO's own training file has 450 MB
LIST_BYTES = 128 * MEGABYTE  # a text file that lists the images of a split
LABEL_BYTES = 8 * MEGABYTE  # the XML or text file of one image
DESCRIPTION_BYTES = 8 * MEGABYTE  # model.json
YAML_BYTES = MEGABYTE // 2
YAML_ALIASES = 10
NESTING = 64  # of folders, and of YAML
