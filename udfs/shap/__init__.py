"""Interventional SHAP values over raw features: exact for trees and weights, sampled otherwise."""
