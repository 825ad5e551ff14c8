"""Reads a TFLite (LiteRT) file. It needs no TensorFlow."""

from pathlib import Path

from convcost.errors import ConvcostError, require_extra
from convcost.files import locate
from convcost.graph import Graph
from convcost.readers.model import Model
from convcost.readers.request import Request


class TfliteModel(Model):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name)
        require_extra("tflite", "Reading a TFLite file", "tflite")
        from convcost.readers.tflite.file import load_file

        self._file = load_file(path)

    @classmethod
    def find(cls, target: str, folder: Path) -> "TfliteModel | None":
        if target.lower().endswith((".h5", ".keras")):
            converted = str(Path(target).with_suffix(".tflite"))
            raise ConvcostError(
                f"{target} is a Keras model, which only Keras can open. Convert it, and count {converted}:\n"
                f"    import keras, tensorflow as tf; model = keras.models.load_model({target!r}, compile=False)\n"
                f"    open({converted!r}, 'wb').write(tf.lite.TFLiteConverter.from_keras_model(model).convert())"
            )
        return cls(target, locate(target, folder)) if target.lower().endswith((".tflite", ".lite")) else None

    def read(self, request: Request) -> Graph:
        from convcost.readers.tflite.walk import Walker

        self.check_variables(request.variables, request)
        return Walker(self._file, self.name).read(request)
