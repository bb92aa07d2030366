import pytest

from prodrome.data.sessions import extract_session_labels, get_session_key


@pytest.mark.parametrize(
    "labels",
    [
        ["sc", "bl", "w2", "m3", "M06", "m12", "18 months", "y2", "m36", "Year 10", "final"],
        ["ses-1", "ses-2", "ses-10"],
        ["baseline", "v2", "V10"],
        ["pre", "post"],
        ["Baseline", "FU1", "fu2", "Follow-up 10"],
        ["baseline_arm_1", "6_month_arm_1", "month_12_arm_1", "2_year_arm_1"],
        ["d0000", "d0129", "d1106"],
        ["first", "second", "third", "fourth"],
        ["I", "II", "IV", "V", "IX"],
        ["A", "B", "C", "D"],
        ["0", "0.5", "6", "12"],
    ],
)
def test_sessions_sort_chronologically(labels):
    keys = list(map(get_session_key, labels))
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    "labels", [["m12", "ses-M012", "12 months", "y1"], ["bl", "Baseline", "m00"], ["ses-01", "V1"]]
)
def test_spellings_of_a_session_share_a_key(labels):
    assert len(set(map(get_session_key, labels))) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["M12_bl", "M12_m6", "M12_m12"],
        ["week_1/P1", "month_1/P1", "year_1/P1"],
        ["P1", "P1_2", "P1_10"],
        ["sub-1/ses-9/func/sub-1_ses-9_acq-m12_bold", "sub-1/ses-10/func/sub-1_ses-10_acq-m6_bold"],
    ],
)
def test_sessions_are_read_from_file_names(names):
    keys = list(map(get_session_key, extract_session_labels(names)))
    assert keys == sorted(set(keys))
