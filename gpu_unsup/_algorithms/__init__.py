"""The mathematics, as plain functions on the Array API and the primitives."""
