"""Export the Keras fixtures, and record what Keras computes with them.

Run in this folder. Needs tensorflow and tf2onnx.
"""

import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers

IMAGE = (12, 10, 3)


def mlp() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(IMAGE),
            layers.Flatten(),
            layers.Dense(3, activation="tanh"),
            layers.BatchNormalization(),
            layers.Dense(5, activation="sigmoid"),
        ]
    )


def cnn() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(IMAGE),
            layers.Rescaling([2.0, 1.0, 3.0], [-1.0, 0.0, -2.0]),
            layers.Conv2D(4, 3, strides=2, padding="same", activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(padding="same"),
            layers.Conv2D(1, 2, padding="same"),
            layers.LeakyReLU(),
            layers.Conv2D(3, 1),
            layers.AveragePooling2D(2, 1, padding="same"),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(5, activation="softmax"),
        ]
    )


def resnet() -> keras.Model:
    def convolve(x: keras.KerasTensor, channels: int, size: int, stride: int) -> keras.KerasTensor:
        return layers.BatchNormalization()(layers.Conv2D(channels, size, stride, "same")(x))

    image = keras.Input(IMAGE)
    x = layers.Conv2D(2, 3, activation="relu")(layers.ZeroPadding2D(1)(image))
    shortcut = keras.ops.pad(x[:, ::2, ::2], ((0, 0), (0, 0), (0, 0), (1, 1)))
    x = layers.ReLU()(convolve(layers.ReLU()(convolve(x, 4, 3, 2)), 4, 3, 1) + shortcut)
    x = layers.ReLU()(layers.Add()([convolve(x, 8, 3, 2), convolve(x, 8, 1, 2)]))
    return keras.Model(image, layers.Dense(5)(layers.GlobalAveragePooling2D()(x)))


def export(name: str, model: keras.Model, opset: int | None) -> list[float]:
    """Call tf2onnx if an opset is given, and else the model's own export."""
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(keras.random.uniform(weight.shape, 0.3, 1.2))
    image = (np.arange(360) * 37 % 101 / 100).astype(np.float32).reshape(1, *IMAGE)
    outputs = model(image).numpy().flatten().tolist()
    if opset:
        signature = [tf.TensorSpec((None, *IMAGE), name="image")]
        tf2onnx.convert.from_function(
            tf.function(model), signature, opset=opset, output_path=f"{name}.onnx"
        )
    else:
        model.export(f"{name}.onnx", format="onnx", verbose=False)
    return [round(value, 7) for value in outputs]


def main() -> None:
    keras.utils.set_random_seed(0)
    fixtures = [
        ("tf2onnx_cnn", cnn(), 10),
        ("tf2onnx_resnet", resnet(), 18),
        ("keras_mlp", mlp(), None),
        ("keras_cnn", cnn(), None),
        ("keras_resnet", resnet(), None),
    ]
    outputs = {fixture[0]: export(*fixture) for fixture in fixtures}
    Path("keras.json").write_text(json.dumps(outputs) + "\n")


if __name__ == "__main__":
    main()
