"""Photos that carry private data in every place that their format has."""

import io
import struct

from PIL import ExifTags, Image, ImageCms, PngImagePlugin

SECRET = b"private"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">private</x:xmpmeta>'


def private_photo(image, form, orientation=1, **options):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: "private"})
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitude: (1.0, 2.0, 3.0),
        ExifTags.GPS.GPSMapDatum: "private",
    }
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "private")
    text.add(b"prIv", SECRET, after_idat=True)
    everything = {
        "exif": exif.tobytes(),
        "xmp": XMP,
        "comment": SECRET,
        "pnginfo": text,
        "icc_profile": PROFILE,
    }
    image.save(file := io.BytesIO(), form, **everything | options)
    content = file.getvalue()
    if form == "JPEG":
        iptc, thumbnail = (0xED, b"Photoshop 3.0\0private"), (0xE0, b"JFXX\0\x10\xff\xd8private\xff\xd9")
        extra = b"".join(
            struct.pack(">BBH", 255, kind, len(data) + 2) + data for kind, data in (iptc, thumbnail)
        )
        last_scan = content.rindex(b"\xff\xda")
        content = content[:last_scan] + extra + content[last_scan:]
    return content + (b"" if form == "AVIF" else b"a private video")
