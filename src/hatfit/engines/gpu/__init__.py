"""Passes over arrays that live on a device, through the array API."""
