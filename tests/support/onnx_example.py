"""Usage: python detect.py MODEL.onnx IMAGE. Needs onnxruntime and opencv-python."""

import ast
import sys

import cv2
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
names = ast.literal_eval(metadata["names"])
input_size = np.array(ast.literal_eval(metadata["size"]))
image = cv2.imread(sys.argv[2], cv2.IMREAD_COLOR_RGB)
scale = input_size / image.shape[1::-1]
if metadata["letterbox"] == "true":
    scale[:] = scale.min()
width, height = (scale * image.shape[1::-1]).round().astype(int)
left, top = (input_size - (width, height)) // 2
canvas = np.full((input_size[1], input_size[0], 3), 128, np.uint8)
canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
rows = session.run(None, {"images": canvas.transpose(2, 0, 1)[None] / np.float32(255)})[0][0].T
indices, class_ids = np.nonzero(rows[:, 4:] >= 0.25)
scores = rows[indices, 4 + class_ids]
sizes = rows[indices, 2:4] / scale
corners = (rows[indices, :2] - (left, top)) / scale - sizes / 2
for index in cv2.dnn.NMSBoxesBatched(np.hstack([corners, sizes]), scores, class_ids, 0.25, 0.45):
    xyxy = np.clip([corners[index], corners[index] + sizes[index]], 0, image.shape[1::-1])
    print(names[class_ids[index]], f"{scores[index]:.3f}", *xyxy.ravel().round(1), sep="\t")
