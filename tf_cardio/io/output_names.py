"""The names in an output folder, by which one is also recognised among the inputs."""

STATE_FOLDER = ".cohort"
COHORT_FILES = ("cases.csv", "measurements.csv", "function.csv", "segments.csv", "report.html")
# In a case's folder.
LABELS_FILE, SCAN_FILE, RESULT_FILE = "segmentation.nii.gz", "scan.nii.gz", "result.json"
DICOM_SEG_FOLDER = "dicom_seg"
VIEW_NAMES = ("2ch", "3ch", "4ch")
VIEW_LABELS_FILE, VIEW_SCAN_FILE = "views/{}_labels.nii.gz", "views/{}_scan.nii.gz"
RECONSTRUCTION_FILE, CONFIDENCE_FILE = "reconstruction.nii.gz", "confidence.nii.gz"
