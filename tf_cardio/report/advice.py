"""For each flag, what is wrong in plain words, and what a reader can do about it."""

ADVICE = {
    "base_not_covered": (
        "The stack may stop short of the base",
        "Look for atrium or outflow tract in the first slice. If it is all ventricle, the volumes "
        "are too small: exclude the case, or find the missing slices.",
    ),
    "apex_not_covered": (
        "The stack may stop short of the apex",
        "If the last slice still has a wide cavity, volume and mass are too small: exclude the "
        "case, or find the missing slices.",
    ),
    "missing_slice": (
        "A slice is missing",
        "Export the scan again with every slice, or draw the missing contours. If neither can be "
        "done, decide whether the neighbours stand in well enough.",
    ),
    "doubtful_spacing": (
        "The slice spacing may be wrong",
        "Compare it with the protocol's thickness plus gap. Volumes and mass scale with it; the "
        "ejection fraction doesn't.",
    ),
    "partial_cycle": (
        "The cine covers only part of the beat",
        "Check that the curve reaches both its peak and its trough. If not, export every frame, or "
        "don't use the ejection fraction.",
    ),
    "slices_out_of_phase": (
        "The slices don't beat together",
        "Play the cine. If gating or an arrhythmia is the cause, and not the wall's own motion, "
        "exclude the case.",
    ),
    "spoilt_image": (
        "An image is spoilt",
        "It matters if it is at ED or ES, or puts a spike in the curve. Then correct its contours.",
    ),
    "several_stacks": (
        "The study has another stack",
        "Check under Series that the right one was used. If not, run this case with --series.",
    ),
    "tilted_slices": (
        "The slices are not parallel",
        "Step through them. If the heart jumps or repeats, choose the series of one stack with "
        "--series.",
    ),
    "incomplete_frames": (
        "Some frames are only partly labelled",
        "If they are near ES, finish their contours and run again.",
    ),
    "low_confidence": (
        "The model is unsure of its contours",
        "Check them at ED and ES. Correct them, or exclude the case if the images are too poor.",
    ),
    "uncertain_ef": (
        "The ejection fraction is uncertain",
        "Check the basal slice at ED and ES, and correct it if atrium is counted or ventricle "
        "left out.",
    ),
    "implausible_anatomy": (
        "The heart's shape or size is unusual",
        "Accept it if the contours follow the anatomy, as they may in disease. Otherwise correct "
        "them.",
    ),
    "single_slice": (
        "There is only one slice",
        "Use the areas. For volumes, give the whole stack.",
    ),
    "lone_view": (
        "There is only a long-axis view",
        "Check that it is one. For the ventricles' volumes, give the short-axis stack with it.",
    ),
    "view_disagrees": (
        "A long-axis view disagrees with the stack",
        "If its contours are wrong, correct its file in views/ and run again. If they are right, "
        "the heart moved between the breath-holds, or the stack's contours are wrong.",
    ),
    "doubtful_view": (
        "A long-axis view's contours are doubtful",
        "Play that view. If they don't follow the heart, correct its file in views/, or don't use "
        "the atria, MAPSE, TAPSE and GLS.",
    ),
    "view_unusable": (
        "A long-axis view can't be read",
        "The stack's numbers stand without it. For those of the view, export it again.",
    ),
    "no_view_fits": (
        "No long-axis view was found",
        "If the study has one, its position is wrong or the patient moved. Give it by itself.",
    ),
    "base_settled": (
        "The long-axis views moved the stack's base",
        "Check that the slice's line lies on the right side of the valves in the views.",
    ),
    "apex_lost": (
        "A view loses the apex",
        "Either the walls meet there in systole, or the view misses the apex. If its contours are "
        "wrong, correct them.",
    ),
    "unknown_label": (
        "The LV has a label that isn't counted",
        "If it is scar or papillary muscle, run measure with --label_values to count it as wall or "
        "as cavity.",
    ),
    "scan_changed": (
        "The scan changed after it was corrected",
        "Check whether these new contours need your correction again.",
    ),
    "old_result": (
        "These results are from an earlier run",
        "Mend the cause of the failure, and run again.",
    ),
    "shifted_slice": (
        "A slice is out of line",
        "It is usually another breath-hold, and changes no volume.",
    ),
    "image_jump": (
        "The image jumps between two slices",
        "It is usually another breath-hold. If a slice was deleted, the volumes are too small.",
    ),
    "large_shift": (
        "A plane had to be moved far",
        "Check that its labels lie under the result, and that it is of this heart.",
    ),
    "planes_disagree": (
        "Crossing planes disagree",
        "Check that they show the same phase. Correct the labels of the view, or leave it out.",
    ),
    "one_view": (
        "One view is too little for a volume",
        "A view that misses the ventricle's middle makes it too small, by more than the interval "
        "allows. Add the stack or another view.",
    ),
    "differs_from_stack": (
        "The volumes in 3D differ from the stack's",
        "Compare the result with the basal slice and the views. If the stack counts atrium or "
        "misses the base, prefer the 3D volume; if a view's labels are wrong, correct them.",
    ),
    "empty_frames": (
        "Some frames have no result",
        "If ED or ES is among them, label them and run again.",
    ),
}
