"""Deep nested level sets (Duan et al., 2018)."""
