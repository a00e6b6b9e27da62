"""Write the reader's fixtures with NumPy. Run it in this folder."""

import numpy as np

values = np.array([[0, 1, 2], [3, 100, 127]])
kinds = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", ">i4", ">f4", ">u8"]
np.savez_compressed("types.npz", **{kind: values.astype(kind) for kind in kinds})
np.savez(
    "odd.npz",
    negative=np.array([-1, -128], np.int8),
    half=np.array([-1.5, 2.0**-24, 65504, np.inf, np.nan], np.float16),
    fortran=np.asfortranarray(values),
    text=np.array(["a"]),
    objects=np.array([{}]),
    records=np.zeros(1, [("a", "f4")]),
)
np.save("rows.npy", values.astype(np.float32))
