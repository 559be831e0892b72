"""The ways in which a photo gets copied. Each edit takes a PIL image and a `random.Random`."""

from PIL import Image, ImageOps


def cropped(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def colour(random):
    return random.choice(["black", "white", tuple(random.randbytes(3))])


def crop(image, random):
    return cropped(image, *(random.uniform(0, 0.1) for _ in range(4)))


def border(image, random):
    return ImageOps.expand(image, round(random.uniform(0.02, 0.2) * max(image.size)), colour(random))


def quarter_turn(image, random):
    return image.rotate(random.choice([90, 180, 270]), expand=True)


def rotation(image, random, expand=False):
    return image.rotate(random.choice([-5, 5]), Image.Resampling.BICUBIC, expand, fillcolor=colour(random))


def everything(image, random):
    grey = ImageOps.mirror(image).convert("L").convert("RGB")
    return border(quarter_turn(crop(grey, random), random), random).reduce(2)


EDITS = {
    "squeezed to 224x224": lambda image, _: image.resize((224, 224)),
    "mirrored and grey": lambda image, _: ImageOps.mirror(image).convert("L"),
    "0 to 10% cropped from each side": crop,
    "10% cropped from every side": lambda image, _: cropped(image, *[0.1] * 4),
    "10% cropped from two adjacent sides": lambda image, _: cropped(image, 0.1, 0, 0, 0.1),
    "border of 2 to 20%": border,
    "letterboxed to 640x640": lambda image, random: ImageOps.pad(image, (640, 640), color=colour(random)),
    "quarter or half turn": quarter_turn,
    "rotated by 5 degrees": rotation,
    "rotated by 5 degrees, on a larger canvas": lambda image, random: rotation(image, random, expand=True),
    "mirrored, grey, cropped, turned, framed and halved": everything,
}
