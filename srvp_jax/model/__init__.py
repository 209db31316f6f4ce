"""SRVP (Franceschi et al., 2020) on plain arrays. It knows nothing of prices, dates or files."""
