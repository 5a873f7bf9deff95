family: crf
data: {source: "generator:shapes:20", size: 16, keep_masks: 0.5}
model: {leaves: 9, dimensions: 6, steps: 4}
search: {population: 4, generations: 2}
