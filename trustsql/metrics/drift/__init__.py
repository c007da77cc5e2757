"""Has the data moved away from what the model was fitted on?"""
