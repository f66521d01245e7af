"""3D reconstruction from 2D views (Biffi et al., 2019)."""
