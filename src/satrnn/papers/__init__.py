"""The claims of the two papers behind satrnn, and the measurements that put them to the test.

The papers are *Toward Total Interpretation of a Small RNN* and *From Counting to Construction*.
The one call is `satrnn.reproduce`. `claims` lists what it tests, and `lab` holds the measurements.
"""
