"""All that differs between classification and regression inside a kernel, and the split criteria."""
