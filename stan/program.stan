// Written by bayesfit. Data and the priors' values come in through the data block, and names are in comments.
$title$blocks
