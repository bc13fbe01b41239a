"""The syntax of each format. All but PASCAL VOC, COCO and tensorflow-datasets become a `Table`."""
