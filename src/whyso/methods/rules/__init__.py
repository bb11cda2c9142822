"""Rule-based summaries: surrogate trees and segments."""
