"""MOT Challenge's bounding boxes."""

import pytest


@pytest.mark.parametrize(
    "text", ["1,7,10,20,4.5,6,1,-1\n2,7,0,0,1,1,0,-1", "Boxes\n1;7;10;20;4,5;6;"]
)
def test_boxes_give_their_centres_unless_marked_as_ignored(load_text, text):
    assert load_text(text)[0].positions.tolist() == [[[12.25, 23]]]
