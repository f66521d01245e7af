"""The names in an output folder, by which one is also recognised among the inputs."""

STATE_FOLDER = ".cohort"
COHORT_FILES = ("cases.csv", "measurements.csv", "function.csv", "segments.csv", "report.html")
# In a case's folder.
LABELS_FILE, SCAN_FILE, RESULT_FILE = "segmentation.nii.gz", "scan.nii.gz", "result.json"
DICOM_SEG_FOLDER = "dicom_seg"
RECONSTRUCTION_FILE, CONFIDENCE_FILE = "reconstruction.nii.gz", "confidence.nii.gz"
