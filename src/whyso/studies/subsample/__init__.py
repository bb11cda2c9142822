"""The subsample study: do rankings and what-if curves hold for other samples and other models?"""
