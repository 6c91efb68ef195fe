import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydantic import TypeAdapter

from facetry.errors import InputError
from facetry.inputs import Annotations, Box, Marks
from facetry.inputs.annotated import Annotator
from facetry.inputs.matching import AnnotationMatcher, UploadedAnnotations, UploadedItem
from facetry.inputs.placement import ItemGeometry

STORED = TypeAdapter(list[Annotations])
SQUARE = ItemGeometry((100, 100))
CLIP = ItemGeometry((100, 100), frames=3, is_clip=True)


@pytest.fixture(scope="session")
def join(load):
    """Annotate items from uploads, each a dict of file names and texts, by way of the JSON they are stored as."""

    def join(*uploads, items=None, one_each=False):
        items = items or {"a.jpg": SQUARE}
        sent = [UploadedItem(at, name, is_clip=item.is_clip) for at, (name, item) in enumerate(items.items())]
        matcher = AnnotationMatcher()
        annotator = Annotator(matcher)
        for number, upload in enumerate(uploads):
            files = STORED.validate_json(STORED.dump_json([load(text, name) for name, text in upload.items()]))
            own = [sent[number]] if one_each else [] if number else sent
            matcher.add(own, [UploadedAnnotations(file) for file in files])
            annotated, _ = annotator.update(list(items.values()).__getitem__)
        if annotated.error:
            raise InputError(annotated.error)
        return annotated

    return join


def voc(*boxes, name="a.jpg", size=(100, 100)):
    things = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + width}</xmax>"
        f"<ymax>{y + height}</ymax></bndbox></object>"
        for x, y, width, height, label, *_ in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{sides}{things}</annotation>"


def coco(*boxes, name="a.jpg", **fields):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "width": 100, "height": 100}],
            "categories": [
                {"id": 0, "name": "root"},
                *({"id": at, "name": box.label} for at, box in enumerate(boxes, 1)),
            ],
            "annotations": [
                {"image_id": 7, "category_id": at, "bbox": box[:4], **fields} for at, box in enumerate(boxes, 1)
            ],
        }
    )


def cvat(*boxes):
    shapes = "".join(
        f'<box label="{label}" xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"/>'
        for x, y, width, height, label, *_ in boxes
    )
    return f'<annotations><image name="a.jpg" width="100" height="100">{shapes}</image></annotations>'


CAR = Box(10, 20, 30, 40, "car")
BOXES = st.builds(
    Box,
    *[st.integers(0, 50)] * 2,
    *[st.integers(2, 50)] * 2,
    st.sampled_from(["NA", "no", "é b"]),
    st.none(),
    st.just(False),
)


@settings.get_profile("inputs")
@given(st.lists(BOXES, max_size=4))
def test_every_format_gives_the_same_boxes(join, boxes):
    classes = ["NA", "no", "é b"]
    rows = "".join(f"a,{label},{x},{y},{width},{height}\n" for x, y, width, height, label, *_ in boxes)
    yolo = "".join(
        f"{classes.index(label)} {(x + width / 2) / 100} {(y + height / 2) / 100} {width / 100} {height / 100}\n"
        for x, y, width, height, label, *_ in boxes
    )
    for upload in (
        {"a.xml": voc(*boxes)},
        {"coco.json": coco(*boxes)},
        {"annotations.xml": cvat(*boxes)},
        {"labels.csv": "name,label,x,y,w,h\n" + (rows or "a,,,,,")},
        {"a.txt": yolo, "classes.txt": "\r\n".join(classes)},
        {"obj.names": "\n".join(classes), "obj_train_data/a.txt": yolo},
        {"data.yaml": f"names: [{', '.join(classes)}]", "labels/a.txt": yolo},
    ):
        result = join(upload)
        assert (result.marks[0].boxes, result.skipped) == (boxes, [])
        assert not (boxes and result.warnings)


def test_class_names_that_nothing_uses_are_told(join):
    assert "No YOLO boxes use the class names in labels.txt" in join({"labels.txt": "a.jpg cat"}).warnings[0]


def test_yolo_boxes_and_polygons(join):
    result = join({"a.txt": "0 .5 .5 .2 .2\n0 .1 .1 .3 .1 .3 .3\n0 .5 .5 .2 .2 0.97"})
    assert result.marks[0].boxes == [Box(40, 40, 20, 20, "0"), Box(10, 10, 20, 20, "0"), Box(40, 40, 20, 20, "0")]
    assert "classes.txt" in result.warnings[0]


OBB = ".4 .5 .5 .4 .6 .5 .5 .6"
OUTLINE = ".4 .4 .5 .45 .6 .4 .55 .5 .6 .6 .4 .6"
TRIANGLE = ".4 .4 .6 .4 .5 .6"
KEYPOINTS = ".5 .5 .2 .2 .45 .45 {0} .55 .5 {0} .5 .58 {0}"


@pytest.mark.parametrize("tail", ["", "0.93", "1", "17", "0.93 17", "0.93 1", "0.93 0", "17 0.93"])
@pytest.mark.parametrize("shape", [".5 .5 .2 .2", OBB, OUTLINE, KEYPOINTS.format(2), KEYPOINTS.format(0.98)])
def test_a_yolo_confidence_or_track_id_is_no_coordinate(join, shape, tail):
    assert join({"a.txt": f"0 {shape} {tail}"}).marks[0].boxes == [Box(40, 40, 20, 20, "0")]


def test_a_yolo_corner_on_the_edge_is_no_track_id(join):
    result = join({"a.txt": f"0 .4 .4 .6 .4 .5 1\n0 {TRIANGLE}\n0 {TRIANGLE} .9"})
    assert result.marks[0].boxes == [Box(40, 40, 20, 60, "0"), *[Box(40, 40, 20, 20, "0")] * 2]
    assert join({"a.txt": "0 .4 .4 .5 .3 .6 .4 .6 1 .2 1"}).marks[0].boxes == [Box(20, 30, 40, 70, "0")]


LYING = Box(5, 25, 40, 30, "car")
QUARTER_TURN = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>"
RO_LABELIMG = "<robndbox><cx>25</cx><cy>40</cy><w>40</w><h>30</h><angle>1.57079633</angle></robndbox></object>"


@pytest.mark.parametrize(
    "text",
    [
        coco(LYING, attributes={"rotation": -90.0}, segmentation=[]),
        coco(LYING, angle=1.57, segmentation=[[10, 20, 40, 20, 40, 60, 10, 60]]),
        coco(CAR, bbox=[25, 40, 40, 30, 90], segmentation=[[10, 20, 40, 20, 40, 60, 10, 60]]),
        coco(CAR, angle=0, attributes={"rotation": 0.0}),
        voc(LYING).replace("</object>", QUARTER_TURN),
        voc(LYING).replace("</object>", RO_LABELIMG),
        "name,label,x,y,w,h,angle\na.jpg,car,10,20,30,40,0.0",
    ],
    ids=range(7),
)
def test_a_rotated_box_gives_the_box_around_it(join, text):
    assert join({"a": text}).marks[0].boxes == [CAR]


def test_a_slanted_box_grows(join):
    (box,) = join({"a": coco(Box(40, 40, 20, 20, "car"), attributes={"rotation": 45})}).marks[0].boxes
    assert box[:4] == pytest.approx([50 - 200**0.5] * 2 + [800**0.5] * 2, abs=1e-3)


def test_difficult_is_read(join):
    for text in (
        voc(CAR).replace("<name>", "<difficult>1</difficult><name>"),
        "name,label,x,y,w,h,difficult\na,car,10,20,30,40,True",
    ):
        assert join({"a": text}).marks[0].boxes == [CAR._replace(difficult=True)]


def test_a_box_that_fits_only_the_stored_pixels_decides_for_its_file(join):
    items = {"a": ItemGeometry((20, 40), 6), "b": ItemGeometry((20, 40), 6), "c": ItemGeometry((20, 40), 3)}

    def boxes(first):
        result = join({"l.csv": f"name,x,y,w,h\na,{first}\nb,0,0,10,5\nc,0,0,10,5"}, items=items)
        return [result.marks[index].boxes[0][:4] for index in range(3)]

    assert boxes("30,0,10,5") == [(15, 30, 5, 10), (15, 0, 5, 10), (10, 35, 10, 5)]
    assert boxes("0,30,10,5") == [(0, 30, 10, 5), (0, 0, 10, 5), (0, 0, 10, 5)]
    assert boxes("10,0,10.5,5") == [(10, 0, 10, 5), (0, 0, 10, 5), (0, 0, 10, 5)]


def test_boxes_on_a_clip_follow_its_sample_aspect_ratio(join):
    text = "name,frame,width,height,xmin,ymin,xmax,ymax,label\na,0,50,100,5,20,20,60,car"
    assert join({"l.csv": text}, items={"a.mp4": CLIP}).marks[0].boxes == [CAR._replace(frame=0)]


def test_yolo_keypoints_are_no_polygon(join):
    result = join({"a.txt": "0 .5 .5 .2 .2 .1 .1", "data.yaml": "kpt_shape: [1, 2]\nnames:\n  0: hand"})
    assert result.marks[0].boxes == [Box(40, 40, 20, 20, "hand")]


def test_a_class_past_the_list_is_an_error_until_mended(join):
    upload = {"labels/classes.txt": "cat", "labels/a.txt": "1 .5 .5 .2 .2"}
    with pytest.raises(InputError, match=r"labels/a\.txt has a box of class 1, which labels/classes\.txt"):
        join(upload)
    assert join(upload, {"classes.txt": "cat\ndog"}).marks[0].boxes[0].label == "dog"
    assert join(upload, {"a.txt": "0 .5 .5 .2 .2"}).marks[0].boxes[0].label == "cat"


def test_each_upload_keeps_its_own_classes_and_images(join):
    uploads = [{"classes.txt": label, "1.txt": "0 .5 .5 .2 .2"} for label in ("cat", "dog")]
    result = join(*uploads, items={"1.jpg": SQUARE, "1.png": SQUARE}, one_each=True)
    assert [result.marks[index].boxes[0].label for index in (0, 1)] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("image", "name", "text"),
    [
        ("{}/images/a.jpg", "set/{}/labels/a.txt", "0 .25 .4 .3 .4"),
        ("images/{}/a.jpg", "labels/{}/a.txt", "0 .25 .4 .3 .4"),
        ("{}/a.jpg", "{}/_annotations.coco.json", coco(CAR)),
        ("images/{}/a.jpg", "annotations/instances_{}.json", coco(CAR)),
        ("{}/JPEGImages/a.jpg", "{}/Annotations/a.xml", voc(CAR)),
    ],
    ids=["roboflow", "ultralytics", "roboflow-coco", "cvat-coco", "voc"],
)
def test_one_name_in_several_folders(join, image, name, text):
    items = {image.format(split): SQUARE for split in ("train", "val")}
    assert join({name.format("val"): text, "classes.txt": "car"}, items=items).marks == {1: Marks(boxes=[CAR])}


def test_boxes_on_the_stored_image_follow_its_rotation(join):
    result = join({"a.xml": voc(Box(0, 0, 10, 5, "car"), size=(40, 20))}, items={"a.jpg": ItemGeometry((20, 40), 6)})
    assert result.marks[0].boxes == [Box(15, 0, 5, 10, "car")]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_turned_boxes_cover_the_same_pixels(join, orientation):
    mask = np.zeros((20, 40), np.uint8)
    mask[2:7, 3:13] = 1
    image = Image.fromarray(mask)
    image.getexif()[0x0112] = orientation
    left, top, right, bottom = ImageOps.exif_transpose(image).getbbox()
    expected, items = Box(left, top, right - left, bottom - top, "car"), {"a.jpg": ItemGeometry((20, 40), orientation)}
    for text in (voc(Box(3, 2, 10, 5, "car"), size=(40, 20)), voc(expected, size=(20, 40))):
        assert join({"a.xml": text}, items=items).marks[0].boxes == [expected]


def test_voc_without_size_or_extension(join):
    assert join({"other.xml": voc(CAR, name="a", size=(0, 0))}).marks[0].boxes == [CAR]


def test_a_renamed_pair_goes_by_its_file_names(join):
    assert list(join({"b.xml": voc(CAR, name="a.jpg")}, items={"a.jpg": SQUARE, "b.jpg": SQUARE}).marks) == [1]


@pytest.mark.parametrize(
    ("text", "boxes", "warning"),
    [
        (voc(CAR, size=(200, 200)), [Box(5, 10, 15, 20, "car")], "scaled"),
        (voc(CAR, size=(200, 100)), None, "another shape"),
        (voc(Box(90, -5, 20, 10, "car")), [Box(90, 0, 10, 5, "car")], "clipped"),
        (voc(Box(200, 0, 5, 5, "car")), None, "outside"),
        (voc(Box(99.99999, 0, 5, 5, "car")), None, "empty"),
        (voc(Box(0.1, 0.1, 0.5, 0.5, "car")), None, "fractions"),
        ("name,frame,x,y,w,h\na,3,1,1,5,5", None, "past the last frame"),
    ],
    ids=range(7),
)
def test_doubtful_boxes_are_told_and_never_make_background(join, text, boxes, warning):
    result = join({"a.xml": text})
    assert result.marks[0].boxes == boxes
    assert [warning in line for line in result.warnings] == [True]


def test_a_crowd_is_neither_a_box_nor_background(join):
    result = join({"coco.json": coco(CAR, iscrowd=1)})
    assert result.marks == {}
    assert "crowd" in result.warnings[0]


def test_tensorflow_csv(join):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,100,NA,10,20,40,60"
    assert join({"_annotations.csv": text}).marks[0] == Marks("NA", boxes=[CAR._replace(label="NA")])


@pytest.mark.parametrize(
    "text",
    [
        "name,label,split,group,frame,x,y,w,h\na.jpg,run,val,ann,2,1.5,2,3,4",
        "Clips\r\n\r\n;Name ;LABEL;Split;Group;Frame;X;Y;Width;Height;\r\n"
        "0;A.JPG;run ;Validation;ann;2,0;1,5;2;3;4;\r\n",
    ],
)
def test_our_csv(join, text):
    marks = join({"labels.csv": text}, items={"a.jpg": CLIP}).marks[0]
    assert marks == Marks("run", "valid", "ann", [Box(1.5, 2, 3, 4, "run", 2)])


def test_roboflow_classes_and_split_lists(join):
    upload = {"_classes.csv": "filename, cat, dog\n007.jpg, 0, 1", "ImageSets/Main/val.txt": "007\n"}
    assert join(upload, items={"007.jpg": SQUARE}).marks[0] == Marks("dog", "valid")


def test_a_later_file_replaces_the_label_or_all_boxes(join):
    first = {"1.csv": "name,label,group,x,y,w,h\na,cat,g,1,1,5,5\na,cat,g,2,2,5,5"}
    assert join(first, {"a.xml": voc(CAR)}, {"2.csv": "name,label\na,dog"}).marks[0] == Marks("dog", None, "g", [CAR])


def test_names_that_match_none_or_two_are_summed_up(join):
    text = "name,label\n1.jpg,x\n" + "".join(f"gone{index}.jpg,x\n" for index in range(50))
    result = join({"l.csv": text}, items={"a/1.jpg": SQUARE, "b/1.jpg": SQUARE})
    several, none = (skipped.reason for skipped in result.skipped)
    assert result.marks == {}
    assert several.startswith("l.csv: several items match 1.jpg (a/1.jpg, b/1.jpg)")
    assert none.startswith("l.csv: no item matches gone0.jpg and 49 more")


def test_two_folders_cannot_claim_one_image(join):
    result = join({"l.csv": "name,label\ncats/a.jpg,cat\ndogs/a.jpg,dog"})
    assert (result.marks, len(result.skipped)) == ({}, 1)


def test_two_spellings_of_a_name_pool_their_boxes_and_may_not_disagree(join):
    pooled = join({"l.csv": "name,label,x,y,w,h\na,car,10,20,30,40\na.jpg,bus,10,20,30,40"})
    assert pooled.marks[0] == Marks(boxes=[CAR, CAR._replace(label="bus")])
    disputed = join({"l.csv": "name,label\na,cat\na.jpg,dog"})
    assert (disputed.marks[0].label, len(disputed.skipped)) == (None, 1)


def test_cvat_shapes_and_tags(join):
    text = """<annotations><image name="a.jpg" width="100" height="100"><tag label="street"/>
        <polygon label="car" points="10,20;40,20;30,60"/><ellipse label="car" cx="25" cy="40" rx="15" ry="20"/>
        <box label="car" xtl="5" ytl="25" xbr="45" ybr="55" rotation="90"/><points label="eye" points="1,1"/>
        </image></annotations>"""
    result = join({"annotations.xml": text})
    assert result.marks[0] == Marks("street", boxes=[CAR] * 3)
    assert "1 points" in result.warnings[0]


def test_cvat_tracks_find_their_clip_or_its_frames(join):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="40" ybr="60"/>'
    upload = {"x.xml": f'<annotations><track label="car">{box.format(1, 0)}{box.format(2, 1)}</track></annotations>'}
    assert join(upload, items={"v.mp4": CLIP}).marks[0].boxes == [CAR._replace(frame=1)]
    stills = {f"images/frame_00000{frame}.PNG": SQUARE for frame in range(3)}
    assert join(upload, items=stills).marks == {1: Marks(boxes=[CAR])}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "name,label\na,cat\na,dog", "'cat' on line 2 and 'dog' on line 3"),
        ("l.csv", "name,split\na,later", "split on line 2"),
        ("l.csv", "name,x,y,w,h\na,1,2,,4", "box on line 2 is incomplete"),
        ("l.csv", "name,label,x,y,w\na.jpg,cat,1,2,3", "box columns are incomplete"),
        ("a.txt", "0 320 240 50 50", "outside 0 to 1"),
        ("a.json", '{"things": []}', "Export it as COCO"),
        ("a.json", coco(CAR, category_id=9), "category_id 9"),
        ("a.xml", voc(CAR).replace("<xmin>10", "<xmin>ten"), "xmin of object 1 is 'ten'"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "not plain, valid XML"),
        ("data.yaml", "nc: 2", "without class names"),
        ("a.json", coco(CAR, rotation=30), "angle of 30"),
        ("a.json", coco(CAR, bbox=[1, 2, 3, 4, -0.5]), "angle of -0.5"),
        ("a.xml", voc(CAR).replace("</bndbox>", "<angle>12</angle></bndbox>"), "object 1 has an angle of 12"),
        ("l.csv", "name,x,y,w,h,Rotation (deg)\na.jpg,1,2,3,4,45", "line 2 has an angle of 45"),
        ("a.txt", "0 .5 .5 .2 .2 -0.78", "line 1 has an angle of -0.78"),
    ],
    ids=range(15),
)
def test_refusals_name_the_file_and_the_cause(load, name, text, message):
    with pytest.raises(InputError, match=f"^{name}: .*{message}"):
        load(text, name)


@pytest.mark.parametrize(
    ("label", "declared", "actual"),
    [
        ("café", "ISO-8859-1", "latin-1"),
        ("猫", "gb2312", "gb2312"),
        ("猫", "utf-16", "utf-8"),
        ("猫", "UTF-16", "utf-16"),
    ],
)
def test_xml_is_read_in_the_code_page_that_it_names(load, label, declared, actual):
    text = voc((1, 2, 3, 4, label, None))
    assert load(f'<?xml version="1.0" encoding="{declared}"?>\n{text}'.encode(actual)) == load(text)
